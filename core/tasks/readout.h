/*
 * Running the head, and reading logits, predictions, log-probabilities and the loss from it. With a
 * large vocabulary the logits of a whole batch would outweigh all else, so the head sees only the
 * rows that are needed, a few at a time.
 */
#pragma once

#include "core/model/model.h"
#include "core/tasks/results.h"

#define READOUT_NONE SIZE_MAX

/* What to compute from the rows of a stack's output, and where. Any part may be absent. */
typedef struct {
    /* Line i of `logits` and `predictions` is of row `shown[i]`, or empty for READOUT_NONE. */
    const size_t *shown;
    size_t n_shown;
    float *logits;            /* (n_shown, n_logit_ids or all outputs), or NULL */
    const int32_t *logit_ids; /* NULL: all */
    size_t n_logit_ids;
    Prediction *predictions; /* (n_shown, top_k), or NULL */
    size_t top_k;

    /* For each row, the label that it predicts, or a negative number. NULL: no scoring. */
    const int32_t *labels;
    double label_smoothing;
    float *log_probabilities; /* for each row, where it has a label */
    double loss;              /* the sum over those rows */
    size_t n_scored;
} Readout;

/* Runs the head on just the rows needed, some at a time: all logits never exist at once. */
void readout_run(Run *run, const Model *model, View x, Readout *readout);
