/*
 * Which keys a query may see, worked out one query at a time: no T x S table is ever built. A
 * hidden key's score is overwritten, never just lowered, so that no score is large enough to show
 * through.
 */
#pragma once

#include "core/base/view.h"
#include "core/ops/layout.h"

/* Enough queries to repay packing the keys; few enough to skip most of what a mask hides. */
enum { TILE_QUERIES = 96 };

/*
 * A fixed pattern of self-attention, in which each query sees one range of keys. Embed it first in
 * a struct with its own data. `own` is the key that the query lines up with.
 */
typedef struct Sparsity Sparsity;
struct Sparsity {
    /* That range, which starts at most `n_behind` positions before the query. */
    Span (*visible)(const Sparsity *sparsity, const Sequence *keys, size_t own, size_t n_behind);

    /* Where the queries that see much the same keys as this one end. No tile goes on from there. */
    size_t (*group_end)(const Sparsity *sparsity, const Sequence *keys, size_t own);
};

/* A (B, H, T, S) tensor in which an axis of size 1 has stride 0. `data` is NULL if not given. */
typedef struct {
    const float *data;
    size_t row_stride, head_stride, query_stride, key_stride;
} Broadcast;

/* All the parts apply together. A zeroed Mask hides nothing. */
typedef struct {
    bool causal;
    size_t window;            /* a query sees the keys less than this far away; 0: all */
    const bool *is_padding;   /* one for each row of the keys' View, or NULL */
    Broadcast blocked;        /* 1: hidden */
    Broadcast allowed;        /* 0: hidden */
    Broadcast bias;           /* added to the scores; -inf hides */
    View relative_bias;       /* from op_relative_bias, or empty */
    const Sparsity *sparsity; /* or NULL */
    View token_bias;          /* as `bias`: head 0 of (query tokens, H * longest S), or empty */
} Mask;

/* Query `index` of a sequence's T lines up with key index + S - T: the last sees them all. */
typedef struct {
    const Sequence *queries, *keys;
    size_t head, index;
} Query;

/* That key. Negative if there are more queries than keys. */
static inline ptrdiff_t mask_diagonal(Query query) {
    return (ptrdiff_t)(query.index + query.keys->length) - (ptrdiff_t)query.queries->length;
}

/* The keys outside this range are hidden, so they need no score. It may be empty. */
Span mask_visible(const Mask *mask, Query query);

/* In the next two, `values` holds one value for each of `keys`, which lie within that range. */

/* Adds the biases. A score that has overflowed becomes NaN: -inf would pass for hidden. */
void mask_add_bias(const Mask *mask, Query query, Span keys, float *values);

/* Overwrites the value of each hidden key. */
void mask_hide(const Mask *mask, Query query, Span keys, float *values, float hidden);
