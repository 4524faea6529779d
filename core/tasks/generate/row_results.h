/*
 * One row's results in a generation: the attention history and log-probabilities of its hypothesis,
 * laid out as tensors. They are planned at their largest, and shrink to what was made.
 */
#pragma once

#include "core/tasks/attention/groups.h"
#include "core/tasks/generate/hypothesis.h"
#include "core/tasks/results.h"

typedef struct {
    size_t n_layers, n_heads;            /* that each step holds */
    size_t n_keys[N_ATTENTION_TYPES];    /* at most; 0 if that attention is not wanted */
    RowGroups groups[N_ATTENTION_TYPES]; /* that the first keys are merged into, if any */
    bool has_logprobs;
    Indices positions; /* among the new tokens */
    size_t top_k;      /* 0: every key */
    size_t n_tokens;   /* at most */
    bool is_last_only; /* it holds the newest token alone, and has no axis for tokens */
} RowForm;

typedef struct {
    RowForm form;
    Result *weights[N_ATTENTION_TYPES], *keys[N_ATTENTION_TYPES],
        *logprobs; /* NULL where not wanted */
} RowResults;

/* Plans the results at their largest, to be counted and allocated before any work. */
RowResults row_results_plan(Run *run, RowForm form, Results *results);

/* Fills them from the hypothesis `last`, and shrinks their shapes to fit it. */
void row_results_fill(Run *run, const RowResults *table, const Hypothesis *last);
