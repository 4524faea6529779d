/*
 * Asking for part of a result: some layers, heads, positions or features, and what becomes of those
 * that are chosen. Each index has been checked, and is listed once.
 */
#pragma once

#include <math.h>

#include "core/base/indices.h"
#include "core/ops/layout.h"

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

/* One list of positions for all rows, or one for each. */
typedef struct {
    Indices list;          /* with `of_row`, the longest of those */
    const Indices *of_row; /* (B), in which an empty list chooses nothing; or NULL */
    bool is_mask;          /* `of_row` is where the mask tokens stand */
} Positions;

/* How many lines a row has in a result. */
static inline size_t positions_count(Positions positions, const Layout *layout) {
    return indices_count(positions.list, layout->longest);
}

/* As positions_at, in the sequence's own list. */
static inline size_t positions_pick(Positions positions, size_t i, const Sequence *sequence) {
    if (!positions.of_row)
        return positions_at(positions.list, i, sequence);
    Indices own = positions.of_row[sequence->row];
    return i < own.count ? positions_at(own, i, sequence) : SIZE_MAX;
}

/* Copies the chosen ones of a line's n values, along its last axis. */
static inline void features_pick(Indices features, const float *line, size_t n, float *picked) {
    for (size_t j = 0; j < indices_count(features, n); j++)
        picked[j] = line[indices_at(features, j, n)];
}

typedef struct {
    Indices layers, heads, features;
    Positions positions;
} Selection;

/* What becomes of an axis. One that is merged is left with size 1. */
typedef enum { MERGE_NONE, MERGE_MEAN, MERGE_MAX } Merging;

/* For MERGE_MAX. A NaN wins, so that a maximum hides no overflow. */
static inline bool is_new_maximum(float so_far, float value) {
    return value > so_far || isnan(value);
}
