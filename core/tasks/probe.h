/* One logit and its gradient, for a row of a request whose token vectors have been scaled. */
#pragma once

#include "core/tasks/forward.h"

typedef struct {
    size_t row;
    size_t position; /* in the last stack: the token whose output the head reads */
    int32_t id;      /* of the head's output */
    double scale;    /* from 0 to 1 */

    float logit;
    /* For each token of the row, its scaled vector times the logit's gradient there. */
    double *slopes;
} Probe;

/* Fills each probe's `logit` and `slopes`. Short rows share a pass. `hooks` may only edit. */
void probes_run(Run *run, const Forward *forward, const Hooks *hooks, Probe *probes,
                size_t n_probes);

/* Bytes that a probe of this row is sure to need. */
size_t probe_least_memory(const Forward *forward, size_t row);
