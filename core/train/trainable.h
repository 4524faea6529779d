/*
 * A model's trainable parameters as one flat vector, for an optimiser to move and a checkpoint to
 * store.
 *
 * A model keeps its matrices packed for the kernels. So the vector is the master copy, in row-major
 * order, and each step ends by publishing it: packing it into the model again.
 */
#pragma once

#include "core/model/params.h"
#include "core/ops/tape.h"

/* One parameter. A tied one appears once. */
typedef struct {
    Param param;
    size_t first, count; /* its row-major values, within the vector */
} Slice;

typedef struct {
    Model *model;
    Slice *slices; /* in the order of params_visit */
    Learned *learned;
    size_t n_slices, n_values;
    float *values, *gradients; /* (n_values) each */
} Trainable;

/* Copies the parameters of a float32 model, in run->kept. The gradients start at zero. */
bool trainable_create(Run *run, Model *model, Trainable *trainable);

/*
 * Makes the model compute with these n_values: `values` after a step, or an average of them.
 * Returns false, with no error set, if one is NaN or infinite.
 */
bool trainable_publish(Run *run, const Trainable *trainable, const float *values);

/* Draws and publishes starting values that suit training, which PyTorch's defaults do not. */
void trainable_initialize(Run *run, Trainable *trainable, uint32_t seed);
