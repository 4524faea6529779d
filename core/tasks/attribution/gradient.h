/*
 * One logit and its gradient, at points on the straight path from a baseline to a row's token
 * vectors. Each point is a copy of its row, and short ones share a forward and a backward pass.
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
} PathPoint;

/*
 * Fills each point's `logit` and `slopes`. Short rows share a pass. `hooks` may only edit, and
 * `baseline` is a token's id, or NO_ID for zero vectors.
 */
void gradient_at_points(Run *run, const Forward *forward, const Hooks *hooks, int32_t baseline,
                        PathPoint *points, size_t n_points);

/* Bytes that a point of this row is sure to need. */
size_t gradient_least_memory(const Forward *forward, size_t row);
