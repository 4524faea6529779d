/*
 * Transformer-XL's relative positions: a score gains the product of a second query with a key that
 * stands for the distance. A tile multiplies by each distance once, and shifts every line in place.
 */
#pragma once

#include "core/ops/hook.h"
#include "core/ops/position.h"
#include "core/ops/segments.h"

typedef struct {
    View queries; /* (query tokens, H * d); empty if there is no such term */
    View keys;    /* (distances, H * d): row n_behind + d is for a key d places after its query */
    size_t n_behind; /* no query sees further back */
} Relative;

/* The distances that queries can have among at most `n_keys`, as sinusoids: `keys` is (n, D). */
Relative relative_distances(Run *run, Segmenting rule, bool looks_ahead, size_t n_keys,
                            Sinusoid sinusoid, size_t max_distance, size_t d_model);

/* How a tile's keys line up with distances. */
typedef struct {
    const Origin *origin;
    Span keys;
    Span distances;    /* the rows of Relative.keys that the tile needs */
    ptrdiff_t column0; /* the one of them, for the first query, of the row's first token */
} Shift;

/* For a tile with keys, whose first query lines up with key `own`. */
Shift relative_shift(const Relative *relative, const Origin *origin, const Tile *tile, size_t own);

/* Adds values by distance, (queries, distances), to scores by key, (queries, keys). */
void relative_add(const Shift *shift, View by_distance, View by_key);

/* The way back: overwrites the first with what belongs there of the second. */
void relative_collect(const Shift *shift, View by_distance, View by_key);
