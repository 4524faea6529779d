/* Choosing one token from its scores: the best, or by chance. */
#pragma once

#include "core/base/random.h"
#include "core/base/run.h"

/* They apply in this order. */
typedef struct {
    double temperature; /* 0: the best token, always */
    size_t top_k;       /* 0: all */
    double top_p;       /* keeps the fewest best tokens that hold this share; 1: all */
} Sampling;

/* Overwrites `scores`, which are finite or -inf. Returns -1 if all are -inf, or on failure. */
int32_t sample_token(Run *run, Sampling sampling, Random *random, float *scores, size_t n);
