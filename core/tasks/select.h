/* Asking for some layers, heads or positions only. Each index is in range, and listed once. */
#pragma once

#include "core/base/indices.h"
#include "core/ops/layout.h"

typedef struct {
    Indices layers, heads, positions;
} Selection;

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
