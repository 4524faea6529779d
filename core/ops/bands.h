/* How full attention is cut into work: bands of queries, each with the keys that it can reach. */
#pragma once

#include "core/ops/attention.h"

/* Neighbouring queries of one sequence. With a head, it makes a Tile. */
typedef struct {
    size_t sequence;
    Span queries, keys;
} Band;

typedef struct {
    Band *items; /* by sequence, then by query; NULL on failure */
    size_t count;
    size_t largest_tile; /* in values, rounded up to whole cache lines */
} Bands;

/* Covers every query once, in run->scratch. No band crosses a border between segments. */
Bands bands_plan(Run *run, const Attention *in);

static inline Query attention_query(const Attention *in, size_t sequence, size_t head,
                                    size_t index) {
    return (Query){&in->queries->sequences[sequence], &in->keys->sequences[sequence], head, index};
}

/* In self-attention, the key that a query lines up with. */
static inline size_t attention_own_key(const Attention *in, size_t sequence, size_t index) {
    return (size_t)mask_diagonal(attention_query(in, sequence, 0, index));
}
