/*
 * The score and its gradient, at points on the straight path from a baseline to a row's token
 * vectors. Each point is a copy of its row, and short ones share a forward and a backward pass.
 */
#pragma once

#include "core/tasks/circuits/score.h"

typedef struct {
    size_t row;
    double scale; /* from 0, the baseline, to 1, the real vectors */

    float logit; /* the score there */
    /* For each token of the row, its vector less the baseline, times the logit's gradient. */
    double *slopes;
} PathPoint;

typedef struct {
    const Forward *forward;
    const Aim *aims;
    const Hooks *hooks; /* which may only edit */
    int32_t baseline;   /* a token's id, or NO_ID for zero vectors */
} Explained;

/* Fills each point's `logit` and `slopes`. Short rows share a pass. */
void gradient_at_points(Run *run, const Explained *explained, PathPoint *points, size_t n_points);

/* Bytes that a point of this row is sure to need. */
size_t gradient_least_memory(const Forward *forward, size_t row);
