/*
 * The results of a Forward that come from the model's head: logits, predictions, loss and the logit
 * lens. This plans their shapes and lines labels up with rows; readout.c does the computing.
 */
#pragma once

#include "core/tasks/forward.h"

typedef struct {
    Result *logits, *predictions, *loss, *logprobs; /* each NULL unless wanted */
} HeadResults;

/* Plans those results, and the logit lens with its hooks. */
HeadResults head_results_plan(Run *run, const Forward *forward, Hooks *hooks, Results *results);

/* Fills them from the last stack's output. */
void head_results_fill(Run *run, const Forward *forward, const HeadResults *head, View output);

#define READOUT_NONE SIZE_MAX

/* What to compute from the rows of a stack's output, and where. Any part may be absent. */
typedef struct {
    /* Line i of `logits` and `predictions` is of row `shown[i]`, or empty for READOUT_NONE. */
    const size_t *shown;
    size_t n_shown;
    float *logits;            /* (n_shown, n_logit_ids or all outputs), or NULL */
    const int32_t *logit_ids; /* NULL: all */
    size_t n_logit_ids;
    int32_t *ranks;          /* like `logits`: how many are higher; or NULL. Needs `predictions`. */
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

/* What the head reads of each sequence, (B, D): its row of `output`, or with PICK_MEAN their mean.
 */
View readout_gather(Run *run, const Arch *arch, const Batch *batch, View output,
                    const size_t *rows);
