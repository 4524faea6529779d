/*
 * Added tokens, such as [MASK]. They are taken out of the text whole, and the model never sees
 * them. The text is searched twice: as it was sent, and then, for the tokens that ask for it,
 * normalized.
 */
#pragma once

#include "core/text/models/trie.h"
#include "core/text/pipeline/steps.h"

typedef struct {
    int32_t id;
    Text content;
    Text sought; /* the content, normalized if that is how it is found */
    bool is_special, is_normalized, is_single_word, strips_left, strips_right;
} AddedToken;

typedef struct {
    AddedToken *tokens; /* by id */
    size_t n_tokens;
    Trie tries[2];      /* by is_normalized; their ids index `tokens` */
    bool skips_special; /* their names in a text are plain text */
} AddedTokens;

void added_read(AddedTokens *added, Section document, const Vocab *vocab, const Steps *normalizer);

const AddedToken *added_by_id(const AddedTokens *added, int32_t id); /* or NULL */
int32_t added_find(const AddedTokens *added, Text content);          /* the id, or -1 */

/* Start with the first six members, and the rest zero. */
typedef struct {
    Workspace *ws;
    const AddedTokens *added;
    bool is_normalized;
    Text text;
    const CharSpan *spans;   /* its alignment */
    const bool *is_quoted;   /* see EncodeOptions */
    Range gap, match;        /* plain text, then a token with the spaces that it strips */
    const AddedToken *token; /* NULL if the gap ends the text */
    size_t at;               /* where the search goes on */
    bool is_done;
} AddedScan;

bool added_next(AddedScan *scan);
