/*
 * A model's parameters as a reader wants them: under the same names in every family, with heads on
 * an axis of their own, and each matrix (in, out), so that a row vector multiplies it from the
 * left.
 *
 * They are the values that the pass computes with, whatever the checkpoint's layout was. Constant
 * factors are folded in, so `embed[ids]` is the activation `embed`, and `output @ unembed` is
 * `logits`. named_weights.c names what params_visit finds, and named_weights_read.c copies it out.
 */
#pragma once

#include "core/base/indices.h"
#include "core/model/params.h"

/* What lies along an axis, as far as a reader can choose among it. */
typedef enum {
    AXIS_OTHER,
    AXIS_IDS, /* tokens, or a classifier's outputs */
    AXIS_HEADS,
    AXIS_NEURONS,
    AXIS_STREAM,
    N_AXIS_KINDS,
} AxisKind;

/* An axis runs along the rows of the model's own matrix, or its columns. A vector is one row. */
typedef struct {
    AxisKind kind;
    size_t size;
    bool is_of_rows;
    size_t first, step; /* index i is row or column `first + i * step` */
    /* What a choice counts, which for grouped keys is the heads of queries. */
    size_t n_choices;
} WeightAxis;

typedef struct {
    char name[64]; /* "decoder.layers.3.cross.w_q" */
    Role role;
    size_t stack, layer;
    size_t rank;
    WeightAxis axes[3];
    float scale;
    /* Its values: one of these, or neither for what is spread over an adaptive vocabulary. */
    const Matrix *matrix;
    const float *vector;
} NamedWeight;

typedef struct {
    NamedWeight *items;
    size_t count;
} NamedWeights;

/* All of them, in run->scratch. Those of a model that is not built yet have shapes, but no values.
 */
NamedWeights named_weights_list(Run *run, const Model *model);

/* For each kind of axis, the indices to keep, which the caller has checked against `n_choices`. */
typedef struct {
    Indices along[N_AXIS_KINDS];
} WeightChoice;

Shape named_weight_shape(const NamedWeight *weight, const WeightChoice *choice);

/* Fills `values`, which has that shape. */
void named_weight_read(Run *run, const Model *model, const NamedWeight *weight,
                       const WeightChoice *choice, float *values);
