/*
 * One logit and its gradient, for a row of a request whose token vectors are on their way
 * from a baseline.
 */
#pragma once

#include "core/tasks/forward.h"

typedef struct {
    size_t row;
    size_t position; /* in the last stack: the token whose output the head reads */
    int32_t id;      /* of the head's output */
    double scale;    /* from 0, the baseline, to 1, the real vectors */

    float logit;
    /* For each token of the row, its vector less the baseline, times the logit's gradient. */
    double *slopes;
} Probe;

/*
 * Fills each probe's `logit` and `slopes`. Short rows share a pass. `hooks` may only edit, and
 * `baseline` is a token's id, or NO_ID for zero vectors.
 */
void probes_run(Run *run, const Forward *forward, const Hooks *hooks, int32_t baseline,
                Probe *probes, size_t n_probes);

/* Bytes that a probe of this row is sure to need. */
size_t probe_least_memory(const Forward *forward, size_t row);
