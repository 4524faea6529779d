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

/* A group, which fills those two lists of a Selection. */
extern const Field LAYER_AND_HEAD_FIELDS[];

/* Checks them against a stack. */
bool selection_check(Run *run, const char *param, const Selection *select, const Arch *arch,
                     size_t stack);

/* Checks indices into the last axis of the value `name`. A `width` of 0 stands for the keys. */
bool selection_check_features(Run *run, const FieldPath *path, Indices features, const char *name,
                              size_t width);

/* Checks indices into an axis of n `things`. */
bool selection_check_indices(Run *run, const FieldPath *path, Indices indices, size_t n,
                             const char *things);

/*
 * Each of the `rows` that are named must have every position. With none named, each position must
 * exist in the longest row, and a negative one in every row.
 */
bool selection_check_positions(Run *run, const FieldPath *path, Indices positions,
                               const Layout *layout, Indices rows, const char *things);

/* A short row may lack a position counted from the start, unless the request names that row. */
bool selection_check_row(Run *run, const FieldPath *path, Indices positions, const Layout *layout,
                         size_t row, bool is_named, const char *things);

/* Lists are searched during the pass, so their length is bounded by more than the body's. */
bool selection_check_count(Run *run, const FieldPath *path, size_t count, size_t most);

typedef struct {
    int heads, layers;
    bool words;
    const json_t *groups; /* see groups.h */
    int64_t top_k;
} ReduceRequest;

/* A group: what shrinks attention. */
extern const Field REDUCE_FIELDS[];

/* The choices of a field that merges an axis, and what one of them, or FIELD_UNSET, stands for. */
extern const char *const MERGE_NAMES[];
Merging selection_merging(int choice);

Reduction selection_reduction(const ReduceRequest *request);
