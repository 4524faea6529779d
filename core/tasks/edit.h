/*
 * Changing a value in the middle of a pass: ablation, steering and patching. An edit is a hook, so
 * it works alike in a forward pass, in generation and under a gradient.
 *
 * It changes lines: the chosen features of one row, head and position. A copy or a mean
 * first gathers its lines from the other rows, and from then on is a `set`.
 */
#pragma once

#include "core/model/site.h"
#include "core/tasks/results.h"

typedef enum {
    EDIT_ZERO,
    EDIT_SCALE,
    EDIT_ADD,
    EDIT_SET,
    EDIT_COPY,
    EDIT_MEAN,
    EDIT_PROJECT, /* its operand is a vector of length 1 */
} EditOp;

/* (rows, heads, positions, features), in the order of an edit's lists. An axis of 1 serves all. */
typedef struct {
    const float *values;
    size_t n_rows, n_heads, n_positions, width;
    const bool *is_missing; /* (rows, positions): lines to leave alone; or NULL */
} Operand;

/* The indices have been checked. `heads` counts the heads that the value itself has. */
typedef struct {
    Site site;
    EditOp op;
    Indices rows, heads, positions, features;
    Operand operand;
    Indices from_rows; /* of a copy, one or one for each of `rows`; of a mean, any */
    size_t index;      /* in the request's list, where one with a `*` stands for several */
} Edit;

typedef struct {
    const Edit *items; /* in the order in which those at one site apply */
    size_t count;
} Edits;

/* Whether it makes a row depend on others. */
static inline bool edit_has_sources(const Edit *edit) {
    return edit->op == EDIT_COPY || edit->op == EDIT_MEAN;
}

/* The row that a copy reads for the i-th of its rows. */
static inline size_t edit_source_of(const Edit *edit, size_t i) {
    return (size_t)edit->from_rows.items[edit->from_rows.count > 1 ? i : 0];
}

/* Adds a hook for each edit. `n_rows` is the number of rows in the request. */
void edits_attach(Run *run, Hooks *hooks, const Arch *arch, Edits edits, size_t n_rows);

/*
 * The same, for a pass over all the rows that others will follow. Returns the edits for those: each
 * copy and mean sets what it gathered in this one, so that a row can run without its sources.
 */
Edits edits_attach_to_replay(Run *run, Hooks *hooks, const Arch *arch, Edits edits, size_t n_rows);

/* Makes one edit in x, which has all the request's rows. */
void edit_apply(Run *run, const Arch *arch, const Edit *edit, View x, const Layout *layout);
