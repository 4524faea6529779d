/* Operations on each value by itself. Two inputs have one shape. */
#pragma once

#include "core/kernels/kernels.h"
#include "core/ops/op.h"

View op_add(Run *run, View a, View b);
View op_multiply(Run *run, View a, View b);
View op_scale(Run *run, View x, float factor);
View op_activate(Run *run, View x, Activation activation);

/* cap * tanh(x / cap), which is nearly x while that is small, and never passes the cap. */
View op_soft_cap(Run *run, View x, float cap);

/* The same for n values, on the calling thread. */
void soft_cap(const float *x, float cap, float *y, size_t n);

/* Adds a parameter, (n_cols), to every row. */
View op_add_bias(Run *run, View x, float *bias);

typedef struct {
    float rate;       /* below 1; 0 drops nothing */
    uint64_t seed;    /* with a value's row and column, all that decides: a pass can be replayed */
    size_t first_row; /* that x starts at, if it is a part of something larger */
} Dropout;

/* The same rate, with draws of its own for each `key`. */
Dropout dropout_at(Dropout dropout, uint64_t key);

/* Zeroes values at random and scales up the rest. At a rate of 0 it returns x itself. */
View op_dropout(Run *run, View x, Dropout dropout);
