/*
 * What happened at each step of a run: the source of log.csv, curves.svg and the progress line, and
 * of the best step so far. It is part of a checkpoint, and holds no times, so that it is the same
 * for the same seed however often the run was stopped.
 */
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
} StepRecord;

/* Start from zero. Step n, counting from 1, is records[n - 1]. */
typedef struct {
    StepRecord *records;
    size_t n_steps, capacity;
} History;

/* Adds `count` records, not cleared, in run->kept, and returns the first, or NULL. */
StepRecord *history_extend(Run *run, History *history, size_t count);

/* The mean loss of `count` steps that end with `step`, or of as many as there are. */
double history_mean_loss(const History *history, size_t step, size_t count);

/* The first step with the lowest validation loss; 0 if none was validated. */
size_t history_best_step(const History *history);

/* A row for each step, under a header; in run->scratch. */
Text history_to_csv(Run *run, const History *history);

/* An SVG document in run->scratch, of bounded size however long the run. It needs one step. */
Text curves_draw(Run *run, const History *history);
