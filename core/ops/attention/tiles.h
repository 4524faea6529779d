/*
 * How attention is cut into work, and the steps that its forward and backward passes share.
 *
 * A tile is one head's scores for some neighbouring queries. It spans only the keys that the mask
 * lets one of them see, so causal attention costs half of full, and a window a constant per token.
 */
#pragma once

#include "core/ops/attention/attention.h"
#include "core/ops/tape.h"

/* The queries and keys of a tile. Each head has a tile for each of these. */
typedef struct {
    size_t sequence;
    Span queries, keys;
} TileRange;

typedef struct {
    TileRange *ranges; /* by sequence, then by query; NULL on failure */
    size_t count;
    size_t largest;   /* tile, in values, rounded up to whole cache lines */
    View rooms;       /* (workers, largest): where each worker's tile lies */
    View spare_rooms; /* the same again, for a term, a soft cap or a part of the scores */
} Tiling;

/* Covers every query once, in run->scratch. */
Tiling tiling_plan(Run *run, const Attention *in);

/* A tile whose values lie in the worker's room, not yet computed. */
Tile tiling_tile(const Tiling *tiling, const Attention *in, size_t range, size_t head,
                 size_t worker);

/* The tile's part of a view that is shaped as the queries, or as the keys. */
View tile_queries(const Attention *in, const Tile *tile, View x);
View tile_keys(const Attention *in, const Tile *tile, View x);

/* Query `index` of the tile. */
static inline Query tile_query(const Attention *in, const Tile *tile, size_t index) {
    return (Query){&in->queries.sequences[tile->sequence], &in->keys.sequences[tile->sequence],
                   tile->head, tile->queries.first + index};
}

/* Fills the tile with scores. A hidden key's is -inf. */
void tile_score(const Tiling *tiling, const Attention *in, const Tile *tile);

/* Turns them into weights. Returns false if some query sees no key. */
bool tile_softmax(const Attention *in, const Tile *tile);

/* Sets the value of every hidden key again, after an edit. */
void tile_hide(const Attention *in, const Tile *tile, float hidden);

/* What a softmax costs for each value, in op_parallel's multiply-adds. */
enum { SOFTMAX_COST = 40 };

/* What op_attention saves. Both views are (query tokens, H * longest S), or empty with no edits. */
typedef struct {
    Attention in;
    View softmax, weights; /* before and after the edits of the weights */
} Attended;

/* The Derivative of op_attention. */
Derivative attention_backward;

/*
 * A term of the scores besides q . k, with its derivative. Embed it first in a struct with its own
 * data, which lasts as long as any tape. A `room` holds queries * (keys + queries) floats.
 */
struct ScoreTerm {
    void (*add)(const Attention *in, const Tile *tile, float *room);

    /* These two come before the first tile of the backward pass, and after the last. */
    void (*start_backward)(Run *run, const Attention *in);
    void (*finish_backward)(Run *run, const Attention *in);

    /*
     * Gets a tile of weights, the gradient of its products and that of its result. It may take over
     * the gradients of k and v for the tile's first keys, and returns for how many.
     */
    size_t (*backward)(const Attention *in, const Tile *tile, View d_scores, View dz, float *room);
};
