/*
 * Changing a value in the middle of a pass: ablation, steering and patching. An edit is a hook, so
 * it works alike in a forward pass, in generation and under a gradient.
 */
#pragma once

#include "core/model/site.h"
#include "core/tasks/results.h"

typedef enum { EDIT_ZERO, EDIT_SCALE, EDIT_ADD, EDIT_SET, EDIT_COPY } EditOp;

/* The indices have been checked. `heads` counts the heads that the value itself has. */
typedef struct {
    Site site;
    EditOp op;
    Indices rows, heads, positions;
    const float *values; /* one, or one for each column of the last axis */
    size_t n_values;
    size_t from_row;
    size_t index; /* in the request's list, where one with a `*` stands for several */
} Edit;

typedef struct {
    const Edit *items; /* in the order in which those at one site apply */
    size_t count;
} Edits;

/* Adds a hook for each edit. `n_rows` is the number of rows in the request. */
void edits_attach(Run *run, Hooks *hooks, const Arch *arch, Edits edits, size_t n_rows);
