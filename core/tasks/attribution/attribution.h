/*
 * How much each token of the input adds to one logit of its row. Gradient x input takes the slope
 * at the real vectors alone; integrated gradients (path.h) sum it along a path from a baseline.
 */
#pragma once

#include "core/tasks/attribution/path.h"

typedef enum { METHOD_GRADIENT_X_INPUT, METHOD_INTEGRATED_GRADIENTS } AttributionMethod;

/* What to explain. It has been checked against the model and the input. */
struct Attribution {
    AttributionMethod method;
    /*
     * One position in the last stack. Without it, a row's last; of a span head, the best for `id`.
     * A classifier of rows has its own.
     */
    Indices position;
    int32_t id;       /* NO_ID: the best at that position; of a span head, the start */
    int32_t baseline; /* the token at which each path starts; NO_ID: a zero vector */
    size_t max_steps;
    double tolerance;
};

/* What was explained in a row. Only integrated gradients fill more of `outcome` than its logit. */
struct Attributed {
    size_t position;
    int32_t id;
    PathOutcome outcome;
};

/* Bytes that the work is sure to need, to refuse before it. */
size_t attribution_least_memory(const Forward *forward);

/* Chooses each row's position and id, given the last stack's output. The list is in run->kept. */
Attributed *attribution_aim(Run *run, const Forward *forward, View output);

/* Writes (B, longest T) shares, in passes of its own, and each row's outcome. */
void attribution_fill(Run *run, const Forward *forward, Attributed *rows, float *shares);
