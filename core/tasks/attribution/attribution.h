/*
 * How much each token of the input adds to its row's score. Gradient x input takes the slope
 * at the real vectors alone; integrated gradients (path.h) sum it along a path from a baseline.
 */
#pragma once

#include "core/tasks/attribution/path.h"

typedef enum { METHOD_GRADIENT_X_INPUT, METHOD_INTEGRATED_GRADIENTS } AttributionMethod;

/* It has been checked against the model. */
struct Attribution {
    AttributionMethod method;
    int32_t baseline; /* the token at which each path starts; NO_ID: a zero vector */
    size_t max_steps;
    double tolerance;
};

/*
 * Writes (B, longest T) shares, in passes of its own, which make the edits of
 * edits_attach_to_replay. Returns how each row's integral went, in run->kept; or NULL with none.
 */
PathOutcome *attribution_fill(Run *run, const Forward *forward, Edits replayed, const Aim *aims,
                              float *shares);
