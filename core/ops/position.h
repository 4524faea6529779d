/*
 * Two ways to tell a Transformer where a token stands, besides a learned table and rotary.h:
 * sinusoids that are added to its vector, and a bias on scores by distance.
 */
#pragma once

#include <stdint.h>

#include "core/kernels/matrix.h"
#include "core/ops/op.h"

typedef struct {
    double base;
    bool in_halves; /* all sines, then all cosines, instead of taking turns */
} Sinusoid;

/* (n, d_model): sin and cos of position / base^(2i / d_model). An odd width ends in a sine. */
View op_sinusoid(Run *run, Sinusoid sinusoid, const int32_t *positions, size_t n, size_t d_model);

/* The same, into a view that the caller has. */
void op_write_sinusoid(Run *run, Sinusoid sinusoid, const int32_t *positions, View y);

typedef struct {
    size_t n_buckets; /* 0: no relative bias */
    size_t max_distance;
} Buckets;

/*
 * T5's learned bias by distance, from a (n_buckets, H) table. The result is (H, 2 * longest - 1),
 * where column longest - 1 + d is for a key d positions after its query. It is a constant to a
 * tape: no model that can be trained has one.
 */
View op_relative_bias(Run *run, const Matrix *table, Buckets buckets, bool looks_ahead,
                      size_t longest);
