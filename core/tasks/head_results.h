/*
 * The results of a Forward that come from the model's head: logits, predictions, loss and the logit
 * lens. This plans their shapes and lines labels up with rows; readout.h does the computing.
 */
#pragma once

#include "core/tasks/forward.h"

typedef struct {
    Result *logits, *predictions, *loss, *logprobs; /* each NULL unless wanted */
} HeadResults;

/* Plans those results, and "logit_lens" with its hooks. */
HeadResults head_results_plan(Run *run, const Forward *forward, Hooks *hooks, Results *results);

/* Fills them from the last stack's output. */
void head_results_fill(Run *run, const Forward *forward, const HeadResults *head, View output);
