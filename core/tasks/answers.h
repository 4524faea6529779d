/* The results of a Forward that come from the model's head. */
#pragma once

#include "core/tasks/forward.h"

typedef struct {
    Result *logits, *predictions, *loss, *logprobs; /* each NULL unless wanted */
} Answers;

/* Plans those results, and "logit_lens" with its hooks. */
Answers answers_plan(Run *run, const Forward *forward, Hooks *hooks, Results *results);

/* Fills them from the last stack's output. */
void answers_fill(Run *run, const Forward *forward, const Answers *answers, View output);
