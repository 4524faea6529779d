/*
 * `select` and `reduce`, which narrow a result to some layers, heads and positions, and the checks
 * of index lists that `edits` and `attribute` share with them.
 */
#pragma once

#include "core/json/fields.h"
#include "core/tasks/attention/reduce.h"
#include "core/tasks/edit.h"

/* The bounds of an index, which may count from the end. */
#define ANY_INDEX .min = -FIELD_LARGE, .max = FIELD_LARGE

/* Fills a Selection. */
extern const Field SELECT_FIELDS[];

/* Each index must exist in the longest row, and a negative position in every row. */
bool selection_check(Run *run, const char *param, const Selection *select, const Arch *arch,
                     size_t stack, const Layout *layout);

/* Checks indices into an axis of n `things`. */
bool selection_check_indices(Run *run, const FieldPath *path, Indices indices, size_t n,
                             const char *things);

/* Each of the `rows` that are named must have every position; with none, the rule above holds. */
bool selection_check_positions(Run *run, const FieldPath *path, Indices positions,
                               const Layout *layout, Indices rows, const char *things);

/* A short row may lack a position counted from the start, unless the request names that row. */
bool selection_check_row(Run *run, const FieldPath *path, Indices positions, const Layout *layout,
                         size_t row, bool is_named, const char *things);

/* Lists are searched during the pass, so their length is bounded by more than the body's. */
bool selection_check_count(Run *run, const FieldPath *path, size_t count, size_t most);

typedef struct {
    int heads;
    bool words;
    const json_t *groups; /* see groups.h */
    int64_t top_k;
} ReduceRequest;

extern const Field REDUCE_FIELDS[];

Reduction selection_reduction(const ReduceRequest *request);
