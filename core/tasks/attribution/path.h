/*
 * Integrated gradients: each token's slope, summed along the straight path from a baseline to the
 * real vectors.
 *
 * No fixed rule will do. Norms undo a scaling, so a logit can stand still and then leap within a
 * hundredth of the path, and without position vectors it does so ever closer to a baseline of
 * zero. So the integral is taken over the logarithm of the scale, and points go where it is worst.
 */
#pragma once

#include "core/tasks/attribution/gradient.h"

/* The points that every path takes, and those that each refinement adds. */
enum { PATH_LEAST_STEPS = 18, PATH_SPLIT_STEPS = 4 };

/* A change in the logit below this counts as this much, for the tolerance. */
#define PATH_LEAST_CHANGE 0.1

typedef struct {
    size_t row;
    size_t n_tokens;
    size_t max_steps; /* at least PATH_LEAST_STEPS */
    double tolerance; /* as a share of the change in the logit */
    /* Fills points, as gradient_at_points does. */
    void (*evaluate)(void *context, PathPoint *points, size_t n_points);
    void *context;
} GradientPath;

typedef enum {
    PATH_SETTLED, /* the gap, and the estimated error of the shares, are within the tolerance */
    PATH_OUT_OF_STEPS,
    PATH_JUMPS, /* the logit changes between points that float32 can hardly tell apart */
} PathEnd;

struct PathOutcome {
    float logit, baseline_logit;
    float gap;      /* the sum of the shares, less the change in the logit */
    size_t n_steps; /* points that were computed */
    PathEnd end;
};

/* Writes n_tokens shares. */
PathOutcome path_integrate(Run *run, const GradientPath *path, float *shares);
