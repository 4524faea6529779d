/*
 * Recursive descent, rule for rule with Jinja's grammar. After an error the tokens end and new
 * nodes are a dummy, so the rules need no checks.
 */
#pragma once

#include "core/jinja/syntax/lexer.h"
#include "core/jinja/syntax/tree.h"

/* Where in the template the parser is. */
typedef struct {
    Mention **last_mention; /* the end of the block's list */
    bool is_conditional;    /* under an `if` of this block */
    bool is_loop_body, is_in_macro;
} Place;

typedef struct {
    Render *render;
    Lexer lexer;
    Lexeme token, ahead;
    Place place;
    Node dummy;
} Parser;

/* parser.c */

Lexeme parser_take(Parser *parser);

/* Whether the token is this sign or word. The second then takes it, and the third insists. */
bool token_is(Lexeme token, const char *spelling);
bool parser_accept(Parser *parser, const char *spelling);
void parser_expect(Parser *parser, const char *spelling);
Text parser_expect_name(Parser *parser);

/* "expected <what>, but found <the token>" */
void parser_fail(Parser *parser, const char *what);

/* A copy in the tree's arena, on the token's line unless it has one. */
Node *parser_node(Parser *parser, Node node);

/* Puts `item` at `*end`, the end of a list, and returns the new end. */
static inline Node **node_append(Node **end, Node *item) {
    *end = item;
    return &item->next;
}

/* For lists in brackets: takes a comma unless this is the first item, or else the `closing`. */
bool parser_has_item(Parser *parser, bool is_first, const char *closing);

void parser_mention(Parser *parser, Text name, bool is_assigned);

/* expressions.c */

Node *parse_expression(Parser *parser);
Node *parse_or(Parser *parser); /* the same without a trailing `if` */

/* One item, or a tuple of them without brackets. */
Node *parse_items(Parser *parser, Node *(*parse_item)(Parser *parser));

/* name(arguments), after the bar. */
Node *parse_filter(Parser *parser, Node *subject);

/* statements.c */

Node *parse_template(Parser *parser);
