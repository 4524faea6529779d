/* What happened at each step of a run. It holds no times, so it is the same for the same seed. */
#pragma once

#include "core/base/run.h"
#include "core/base/text.h"

/* All floats, so that a checkpoint stores the records as one tensor. */
typedef struct {
    float epoch;    /* passes over the data so far, with their fraction */
    float n_tokens; /* that the step read, on both sides */
    float learning_rate;
    float loss;          /* of the step's batch, with smoothing and dropout */
    float gradient_norm; /* before clipping */
    float validation_loss, validation_perplexity, validation_accuracy; /* NaN if not measured */
} Record;

/* Start from zero. Step n, counting from 1, is records[n - 1]. */
typedef struct {
    Record *records;
    size_t n_steps, capacity;
} History;

/* Adds `count` records, not cleared, in run->kept, and returns the first, or NULL. */
Record *history_extend(Run *run, History *history, size_t count);

/* The mean loss of `count` steps that end with `step`, or of as many as there are. */
double history_mean_loss(const History *history, size_t step, size_t count);

/* The first step with the lowest validation loss; 0 if none was validated. */
size_t history_best_step(const History *history);

/* A row for each step, under a header; in run->scratch. */
Text history_to_csv(Run *run, const History *history);
