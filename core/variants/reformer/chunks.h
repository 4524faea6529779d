/*
 * Reformer's chunks. A row's tokens are put in some order and cut into chunks, and a query sees the
 * keys of its own chunk and of a few beside it. Local attention keeps the tokens' own order. LSH
 * sorts them by bucket, once for each head and round of hashing.
 */
#pragma once

#include <stdint.h>

#include "core/ops/attention/mask.h"

enum { CHUNKS_MOST_BESIDE = 64, CHUNKS_MOST_ROUNDS = 64 };

typedef struct {
    Sparsity as_mask; /* CHUNKS_AS_MASK, for where chunks_are_mask holds */
    size_t length;
    size_t n_before, n_after; /* neighbours in view, each at most CHUNKS_MOST_BESIDE */
    bool skips_leading;       /* chunks start at the first real token, not at the first */

    /*
     * Checkpoints need transformers' edges. It pads a row longer than `least` to a `multiple`, and
     * joins the chunks of all rounds in a ring: the first looks back at the last, and in a short
     * ring one chunk may be seen twice. With `multiple` 0, the view ends where a round does.
     */
    struct {
        size_t least, multiple;
    } ring;
} Chunking;

/* Whether chunks in the tokens' order are no more than a mask: no ring is there to show. */
static inline bool chunks_are_mask(const Chunking *chunking, bool is_causal) {
    return !chunking->ring.multiple ||
           (is_causal && chunking->n_before <= 1 && chunking->n_after == 0);
}

extern const Sparsity CHUNKS_AS_MASK;

/* How many tokens are cut into chunks, a ring's padding included. */
size_t chunks_padded_length(const Chunking *chunking, const Sequence *sequence);

/* One head's chunks in one sequence. Tokens are known by their index in the sequence. */
typedef struct {
    Chunking chunking;
    Span tokens;                  /* that take part */
    size_t n_rounds, n_per_round; /* chunks of nothing but a ring's padding count, too */
    int32_t *members;             /* (n_rounds, tokens.count): by chunk, rising within each */
    int32_t *chunk_of;            /* (n_rounds, tokens.count): within the round */
} Chunks;

/* Sizes and memory, in run->scratch, for chunks_sort. A row of one chunk needs only one round. */
Chunks chunks_create(Run *run, const Chunking *chunking, const Sequence *sequence, size_t n_rounds);

/*
 * Deals the tokens into chunks, by `buckets` (the sequence's length, rounds) and then by index.
 * With empty `buckets` they keep their order. Safe beside other threads.
 */
void chunks_sort(Chunks *chunks, View buckets);

/* Tokens in rising order. */
typedef struct {
    int32_t *items;
    size_t count;
} TokenList;

TokenList chunks_members(const Chunks *chunks, size_t round, size_t chunk);

static inline size_t chunks_find(const Chunks *chunks, size_t round, size_t token) {
    return (size_t)chunks->chunk_of[round * chunks->tokens.count + token - chunks->tokens.first];
}

/* The most that one call of chunks_add_view adds. */
size_t chunks_widest_view(const Chunks *chunks);

/* Merges what a chunk sees into `view`. A token that is seen twice is listed twice. */
void chunks_add_view(const Chunks *chunks, size_t round, size_t chunk, TokenList *view);

/* `into` has room for both lists. */
void tokens_merge(TokenList *into, TokenList more);

/* Where the tokens within `range` stand in the list. */
Span tokens_within(TokenList tokens, Span range);
