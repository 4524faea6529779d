/*
 * A pass over some of a request's rows, each as often as is needed. Every sequence keeps its `row`,
 * by which masks, edits and the score find what is theirs.
 */
#pragma once

#include "core/tasks/forward.h"

typedef struct {
    size_t row;
    size_t n_skipped; /* of its first tokens in the last stack: see Past, in pass.h */
} Excerpt;

typedef struct {
    const Excerpt *items;
    size_t count;
} Excerpts;

/* Rows of a View, by index. */
typedef struct {
    const size_t *items;
    size_t count;
} TokenRows;

/* Where the excerpts' tokens lie in one of the request's stacks. The list is in `arena`. */
TokenRows excerpts_tokens(Arena *arena, const Forward *forward, size_t stack, Excerpts excerpts);

/* Fills `batches`, in run->scratch, and returns the pass over them. */
Pass excerpts_pass(Run *run, const Forward *forward, const Hooks *hooks, Excerpts excerpts,
                   Batch batches[2]);

/* The chosen items of an array with one for each token, in run->scratch. NULL stays NULL. */
void *excerpts_pick(Run *run, TokenRows tokens, const void *items, size_t item_size);
