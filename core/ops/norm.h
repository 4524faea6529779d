/*
 * LayerNorm, (x - mean) / sqrt(variance + eps) * weight + bias, and RMSNorm, which leaves out the
 * mean and the bias.
 */
#pragma once

#include "core/ops/op.h"

typedef enum { NORM_LAYER, NORM_RMS } NormKind;

typedef struct {
    NormKind kind;
    float eps;
    float *weight, *bias; /* (D); either may be NULL, and RMSNorm has no bias */
} Norm;

/* Normalises each row. */
View op_norm(Run *run, const Norm *norm, View x);
