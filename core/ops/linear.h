/*
 * The product with a matrix of weights, where most of a pass's time goes. The bias, the activation
 * and the residual can be applied while each sum is still in a register. Looking
 * up an embedding is the same product with a one-hot row.
 */
#pragma once

#include "core/kernels/matrix.h"
#include "core/ops/op.h"

typedef struct {
    Matrix weight; /* (n_out, n_in) */
    float *bias;   /* (n_out), or NULL */
} Linear;

/* x W^T + b: (M, n_in) to (M, n_out). */
View op_linear(Run *run, const Linear *linear, View x);

/* activation(x W^T + b) + residual, bit for bit as in three steps. `residual` may be empty. */
View op_linear_fused(Run *run, const Linear *linear, View x, Activation activation, View residual);

/* A Linear in run->scratch from row-major float32 values, which must be finite. */
Linear linear_from(Run *run, View weight, float *bias);

/* The same with only these n of its outputs, each of which keeps its bits. */
Linear linear_pick(Run *run, const Linear *linear, const int32_t *outputs, size_t n);

/* Row `ids[i] + offset` of the table for each of `n` ids, which the caller has checked. */
View op_embed(Run *run, const Matrix *table, const int32_t *ids, size_t n, size_t offset);
