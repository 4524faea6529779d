/* Scores of queries and keys that lie scattered over a sequence, and are copied side by side. */
#pragma once

#include "core/ops/attention/attention.h"
#include "core/variants/reformer/chunks.h"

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
