/* The fields that look into a pass: `select`, `reduce`, `activations` and `edits`. */
#pragma once

#include "core/json/fields.h"
#include "core/tasks/attention/reduce.h"
#include "core/tasks/edit.h"

/* Fills a Selection. */
extern const Field SELECT_FIELDS[];

/* Each index must exist in the longest row, and a negative position in every row. */
bool inside_check_selection(Run *run, const char *param, const Selection *select, const Arch *arch,
                            size_t stack, const Layout *layout);

/* Checks indices into an axis of n `things`. */
bool inside_check_indices(Run *run, const Place *place, Indices indices, size_t n,
                          const char *things);

/* Each of the `rows` that are named must have every position; with none, the rule above holds. */
bool inside_check_positions(Run *run, const Place *place, Indices positions, const Layout *layout,
                            Indices rows, const char *things);

typedef struct {
    int heads;
    bool words;
    int64_t top_k;
} ReduceRequest;

extern const Field REDUCE_FIELDS[];

Reduction inside_reduction(const ReduceRequest *request);

/* The sites that the names match, in the pass's order. `*` keeps to each stack's chosen layers. */
bool inside_find_sites(Run *run, const Arch *arch, Texts names, const Indices layers[2],
                       const Site **sites, size_t *n_sites);

typedef struct {
    const char *at;
    int op;
    Indices rows, heads, positions;
    Tensor value;
    int64_t from_row;
} EditRequest;

extern const Field EDIT_FIELDS[];

/* The row for `edits`, into a List. */
#define FIELD_EDITS(offset)                                                            \
    {                                                                                  \
        "edits", FIELD_OBJECTS, offset,                                                \
            "Changes to values inside the pass, applied in order as it reaches them.", \
            .fields = EDIT_FIELDS, .item_size = sizeof(EditRequest)                    \
    }

/* `layouts` are each stack's, at its longest. A `*` in `at` makes an edit for each match. */
bool inside_resolve_edits(Run *run, const Arch *arch, List requests, const Layout *const layouts[2],
                          size_t n_remembered, Edits *edits);
