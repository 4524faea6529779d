/*
 * Self-attention within chunks, in time and memory linear in the length.
 *
 * Rounds are weighed by their softmax's denominators. That is one softmax over the keys of all
 * rounds, in which a key counts as often as it was seen.
 */
#pragma once

#include "core/ops/attention/attention.h"
#include "core/variants/reformer/chunks.h"

/*
 * As op_attention, where queries and keys are the same tokens and each head has its own keys.
 *
 * With `buckets`, (tokens, n_heads * rounds), it is LSH attention: chunks follow the buckets, and a
 * token attends to itself only if it sees no other. With none, tokens keep their order.
 *
 * Hooks see each query's keys in the tokens' order, with the log of a key's count in its score.
 */
View op_chunked_attention(Run *run, const Attention *attention, const Chunking *chunking,
                          View buckets, bool *has_blind_query);

/* The two ways in which it serves hooks. `chunks` is (sequences, heads). */

/* Shows each query's row to the readers, as a sparse tile, for which it computes the weights anew.
 */
void chunked_hooks_read(Run *run, const Attention *in, const Chunks *chunks, bool shuns_self);

/* An edit needs the whole matrix, so this is op_attention with the chunks as a mask. */
View chunked_hooks_edit(Run *run, const Attention *in, const Chunks *chunks, bool shuns_self,
                        bool *has_blind_query);

/*
 * The rest is shared by its two files. A chunk's queries and keys lie scattered over the sequence,
 * so a worker first copies them side by side, where one dense product can score them.
 */

/*
 * Where queries and keys are shared, a token's score for itself would always be the highest. With
 * this added, it gets weight only if there is no other key.
 */
#define LSH_OWN_SCORE (-1e5F)

/* Some queries of one head and the keys that they see, with one worker's room to copy them to. */
typedef struct {
    size_t sequence, head;
    bool shuns_self;
    TokenList queries;    /* the caller's own list */
    TokenList keys;       /* the tile's, for the caller to fill */
    View q, k, v, scores; /* room for the most */
} ChunkTile;

/* One for each worker, in run->scratch; NULL on failure. */
ChunkTile *chunk_tiles_create(Run *run, const Attention *in, size_t most_queries, size_t most_keys);

/* Drops the keys that are padding, or that no query may see. */
void chunk_tile_trim_keys(ChunkTile *tile, const Attention *in);

/* The tile's sequence and head of x, which has a row for each token. */
View chunk_tile_head(const ChunkTile *tile, const Attention *in, View x);

/* Copies these rows of x into `room`, and returns the part of it that they fill. */
View tokens_gather(TokenList tokens, View x, View room);

/* Gathers q and k, and returns their scaled products, (queries, keys). There must be a key. */
View chunk_tile_multiply(const ChunkTile *tile, const Attention *in);

/*
 * Masks query i's line of products, and returns the range that it may see. There a hidden key has
 * -inf, and around it every key has `outside`.
 */
Span chunk_tile_mask(const ChunkTile *tile, const Attention *in, size_t i, float *line,
                     float outside);
