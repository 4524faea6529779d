/*
 * A template's source as tokens. Comments and `raw` end here, and so does the control of white
 * space: a TOKEN_TEXT holds just what is to be written.
 */
#pragma once

#include "core/jinja/values/value.h"

typedef enum {
    TOKEN_END, /* of the source */
    TOKEN_TEXT,
    TOKEN_SIGN, /* an operator, a bracket, or one of {{ }} {% %} around a tag's tokens */
    TOKEN_NAME,
    TOKEN_CONSTANT,
} TokenKind;

typedef struct {
    TokenKind kind;
    unsigned line;
    Text text;   /* as it was written */
    Value value; /* of a constant */
} Lexeme;

typedef struct {
    Render *render; /* for errors, and the bounds */
    Arena *arena;   /* for strings */
    Text source;    /* with a NUL after it */
    size_t at, n_counted;
    unsigned line; /* of the byte at `n_counted` */
    bool is_in_tag;
    size_t n_open; /* brackets, within which }} does not end a tag */
} Lexer;

/* Copies the source into `arena`. */
Lexer lexer_start(Render *render, Arena *arena, Text source);

/* TOKEN_END after an error. */
Lexeme lexer_next(Lexer *lexer);

/* literals.c: each reads a constant at lexer->at, and moves past it. */

Value lexer_read_number(Lexer *lexer);
Value lexer_read_string(Lexer *lexer);
