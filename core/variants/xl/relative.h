/*
 * Relative positions: a score gains the product of a second query with a key that stands for the
 * distance. A tile multiplies by each distance once, and shifts every row into place.
 */
#pragma once

#include "core/model/cache.h"
#include "core/ops/attention/tiles.h"
#include "core/variants/xl/segments.h"

typedef struct {
    View keys;       /* row n_behind + d is for a key d positions after its query */
    size_t n_behind; /* no query sees further back */
} Distances;

/* The distances that queries can have among at most `n_keys`, as sinusoids: `keys` is (n, D). */
Distances distances_create(Run *run, Segmenting rule, bool looks_ahead, size_t n_keys,
                           Sinusoid sinusoid, size_t max_distance, size_t d_model);

/* The term of an Attention whose mask has Segments. */
typedef struct {
    ScoreTerm term;      /* RELATIVE_TERM */
    View queries;        /* (query tokens, H * d) */
    Distances distances; /* (distances, H * d) */
    /* Unless empty, what gets the gradients of k and v from the queries of later segments. */
    KeysValues detached;

    /* The backward pass fills these. */
    View d_queries;
    View d_distances; /* a table for each sequence, since no two tasks may add to one */
    KeysValues d_detached;
} Relative;

extern const ScoreTerm RELATIVE_TERM;
