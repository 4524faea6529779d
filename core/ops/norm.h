/*
 * LayerNorm, (x - mean) / sqrt(variance + eps) * weight + bias, and RMSNorm, which leaves out the
 * mean and the bias.
 */
#pragma once

#include "core/ops/op.h"

typedef enum { NORM_NONE, NORM_LAYER, NORM_RMS } NormKind;

typedef struct {
    NormKind kind;
    float eps;
    float *weight, *bias; /* (D); either may be NULL, and RMSNorm has no bias */
} Norm;

/* Normalises each row. A zeroed Norm, which stands where a model has none, returns x itself. */
View op_norm(Run *run, const Norm *norm, View x);

/* The same for each run of `width` columns by itself, such as a head. */
View op_norm_groups(Run *run, const Norm *norm, View x, size_t width);
