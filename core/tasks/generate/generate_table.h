/* One row's results in a generation: what its links hold, laid out as tensors. */
#pragma once

#include "core/tasks/generate/trail.h"
#include "core/tasks/results.h"
#include "core/tasks/select.h"

typedef struct {
    size_t n_layers, n_heads; /* that each link holds */
    size_t n_keys[N_GAZES];   /* at most; 0 if that attention is not wanted */
    bool has_logprobs;
    Indices positions; /* among the new tokens */
    size_t top_k;      /* 0: every key */
    size_t n_tokens;   /* at most */
    bool is_last_only; /* it holds the newest token alone, and has no axis for tokens */
} TableForm;

typedef struct {
    TableForm form;
    Result *weights[N_GAZES], *keys[N_GAZES], *logprobs; /* NULL where not wanted */
} Table;

/* Plans the results at their largest, to be counted and allocated before any work. */
Table generate_table_plan(Run *run, TableForm form, Results *results);

/* Fills them from the trail that ends at `last`, and shrinks their shapes to fit it. */
void generate_table_fill(Run *run, const Table *table, const Link *last);
