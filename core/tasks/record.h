/*
 * Hooks that copy what a pass computes into a Result, keeping the chosen heads, positions and
 * features. This is the only place where packed rows become a padded rectangle. A line is one run
 * of values along a result's last axis.
 */
#pragma once

#include "core/ops/hook.h"
#include "core/tasks/results.h"

/* Where a value goes: (B, T, width) or (B, H, T, width), as slice `slot` of a Result. */
typedef struct {
    const Result *result;
    size_t slot;
    const Layout *layout; /* of its rows */
    Positions positions;
    Indices heads;
    size_t n_heads;       /* that `heads` chooses among; 0 if the value has no such axis */
    size_t n_value_heads; /* that the value has: with grouped keys, fewer */
    size_t width;         /* of the value */
    float hidden;         /* what a key outside a tile holds */
    const size_t *ranks;  /* see record_index_positions */

    /* Not for scores and weights. */
    Indices features;
    Merging merging;             /* of the chosen positions that are real tokens */
    const bool *is_padding;      /* for each token, or NULL */
    const Result *max_positions; /* with MERGE_MAX: where each of the result's values was */
} Recording;

/* The shape of one slot; with `n_slots` > 0, of that many stacked. */
Shape record_shape(const Recording *recording, size_t n_slots);

void record_view(Run *run, const Recording *recording, View x);

/* Each returns NULL on failure. The second is for scores and weights. */
Hook *record_view_hook(Run *run, const Recording *recording);
Hook *record_tile_hook(Run *run, const Recording *recording);
Hook *record_gradient_hook(Run *run, const Recording *recording);

/*
 * Lets a tile find its chosen lines without reading all of `positions`, which for small tiles would
 * cost T^2. For each list, `ranks` has 2 T items: at T + p, for p of either sign, 1 + the index of
 * p in that list, or 0.
 */
void record_index_positions(Run *run, Recording *recording);

/*
 * Calls `take` for each line of the tile that is chosen, with its index among the slot's lines.
 * The positions must have been indexed.
 */
typedef void LineTaker(const void *context, const Tile *tile, const float *values, size_t line);
void record_each_line(const Recording *recording, const Tile *tile, LineTaker *take,
                      const void *context);
