/*
 * A row's texts beside its tokens, for whatever goes from tokens back to stretches of text. Offsets
 * here are in bytes, which can cut a text; a request and its reply count in a unit of their own.
 */
#pragma once

#include "core/text/tokenizer.h"
#include "core/text/unicode.h"

/* A text, and the byte at which each of the request's units starts. */
typedef struct {
    Text text;
    uint32_t *starts; /* (n_units + 1): the last is the text's size */
    size_t n_units;
} Measured;

/* `starts` is NULL on failure. */
Measured measure_text(Arena *arena, Text text, OffsetUnit unit);

/* The first unit that starts at this byte or after it. */
size_t measured_unit_at(const Measured *text, size_t byte);

typedef struct {
    Measured texts[2]; /* by a token's `sequence`: the text and its pair */
    bool is_cut[2];    /* by truncation */
    Token *tokens;
    size_t n_tokens;
} TextRow;

/*
 * The bytes of a text that tokens `first` to `last` stand for, less the spaces at either end, and
 * with the last character's accents, which a normalizer may have dropped.
 */
Range text_row_range(const TextRow *row, size_t first, size_t last);

/* Whether two tokens are of one word, by the tokenizer's word ids. */
static inline bool tokens_share_word(Token a, Token b) {
    return a.sequence >= 0 && a.sequence == b.sequence && a.word == b.word;
}

/* A stretch of a row, as a reply gives it. */
typedef struct {
    Text text;
    size_t start, end; /* in the request's unit */
    bool is_in_pair;
} Quotation;

Quotation text_row_quote(const TextRow *row, int32_t sequence, Range range);
