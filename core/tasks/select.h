/* Asking for some layers, heads or positions only. The indices have been checked by the caller. */
#pragma once

#include <stdint.h>

#include "core/ops/layout.h"

/* Negative ones count from the end. With none, everything is chosen. */
typedef struct {
    const int64_t *items;
    size_t count;
} Indices;

typedef struct {
    Indices layers, heads, positions;
} Selection;

/* How many are chosen out of n. */
static inline size_t indices_count(Indices indices, size_t n) {
    return indices.count ? indices.count : n;
}

/* The i-th choice out of n. */
static inline size_t indices_at(Indices indices, size_t i, size_t n) {
    if (!indices.count)
        return i;
    return (size_t)indices.items[i] + (indices.items[i] < 0 ? n : 0);
}

static inline bool indices_contain(Indices indices, size_t index, size_t n) {
    for (size_t i = 0; i < indices.count; i++)
        if (indices_at(indices, i, n) == index)
            return true;
    return !indices.count;
}

/*
 * The i-th chosen position, as an index into the sequence's rows; at least its length if it has no
 * such row. A negative position counts from its last real token. Cached tokens count, too.
 */
static inline size_t positions_at(Indices positions, size_t i, const Sequence *sequence) {
    if (!positions.count)
        return i;
    size_t end = sequence->n_past + sequence->length - sequence->n_trailing;
    return indices_at(positions, i, end) - sequence->n_past; /* wraps when out of range */
}
