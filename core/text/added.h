/* Added tokens, such as [MASK]: they are cut out of the text whole, before anything else. */
#pragma once

#include "core/text/steps.h"
#include "core/text/trie.h"

typedef struct {
    int32_t id;
    Text content;
    Text sought; /* the content, normalized if that is how it is found */
    bool is_special, is_normalized, is_single_word, strips_left, strips_right;
} AddedToken;

typedef struct {
    AddedToken *tokens; /* by id */
    size_t n_tokens;
    Trie tries[2]; /* by is_normalized; their ids index `tokens` */
} AddedTokens;

void added_read(AddedTokens *added, Spec document, const Vocab *vocab, const Steps *normalizer);

const AddedToken *added_by_id(const AddedTokens *added, int32_t id); /* or NULL */

/* Start from `{work, added, is_normalized, text}`. */
typedef struct {
    Work *work;
    const AddedTokens *added;
    bool is_normalized;
    Text text;
    Range gap, match;        /* plain text, then a token with the spaces that it strips */
    const AddedToken *token; /* NULL if the gap ends the text */
    size_t at;               /* where the search goes on */
    bool is_done;
} AddedScan;

bool added_next(AddedScan *scan);
