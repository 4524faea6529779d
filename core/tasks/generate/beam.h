/*
 * Beam search for one row of a batch. It ranks, finishes and stops as transformers does, down to
 * its ties, since any difference gives other tokens. Beams that fork copy a slot of the cache.
 */
#pragma once

#include "core/model/cache.h"
#include "core/tasks/generate/hypothesis.h"

typedef struct {
    size_t width; /* 1: no search */
    double length_penalty;
    EarlyStop early_stop;
} BeamSettings;

/* A sequence that is still growing. */
typedef struct {
    const Hypothesis *last;
    size_t slot; /* of the cache */
    float score; /* the sum of its tokens' scores */
} Beam;

/* It starts with one beam, in `first_slot`, and owns `width` slots from there. */
typedef struct {
    Beam *beams;    /* best first; room for `width` */
    size_t n_beams; /* 0 once the search is over */
    size_t first_slot, n_prompt;
    double *finished; /* the best scores of those that ended, best first; room for `width` */
    size_t n_finished;
    const Hypothesis *winner; /* the best of those */
} BeamSearch;

/*
 * Grows the beams by a token. `scores` is dense, (n_beams, V): each token's log-probability after
 * the checkpoint's rules. It is overwritten. `nexts` has one for each beam.
 */
void beam_advance(Run *run, const BeamSettings *settings, const Stopping *stopping,
                  const Cache *cache, BeamSearch *search, const NextToken *nexts, View scores);
