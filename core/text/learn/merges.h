/*
 * The heart of learning BPE: join the commonest pair of neighbours, again and again. It works on
 * the distinct words and their counts, not on the corpus.
 */
#pragma once

#include "core/base/run.h"
#include "core/text/learn/counter.h"

/* A character, or two earlier pieces joined. */
typedef struct {
    Text text;
    uint32_t left, right; /* of a joined one */
} Piece;

typedef struct {
    Piece *items;        /* the characters by code point, then the others in the order of joining */
    size_t n_characters; /* that the words have, or as many of the commonest as fit */
    size_t count;
} Pieces;

/* Each distinct character of the words, and how often it occurs. */
Counter merges_count_characters(const Counter *words);

/*
 * At most `max_pieces`, in the words' arena. A pair that occurs fewer than `min_count` times is not
 * joined, and of equally common pairs that of the earliest pieces wins, as in `tokenizers`. The
 * time is about linear in the size of the distinct words, however long one is.
 */
Pieces merges_learn(Run *run, const Counter *words, const Counter *characters, size_t max_pieces,
                    size_t min_count);
