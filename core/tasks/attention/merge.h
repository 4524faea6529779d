/*
 * Merges the heads of attention weights a tile at a time, so that no matrix is ever held. It stands
 * between attention and another hook, which sees a single head.
 */
#pragma once

#include "core/ops/hook.h"
#include "core/tasks/results.h"

/* Takes n more values into a running sum, for a mean, or into a running maximum. */
void merge_line(Merging merging, float *so_far, const float *values, size_t n);

/* Some of a stack's heads, and what becomes of them. */
typedef struct {
    Indices chosen;
    size_t n_heads; /* that `chosen` chooses among */
    Merging merge;
} HeadChoice;

/* How many heads are left after choosing and merging. */
static inline size_t heads_left(HeadChoice heads) {
    return heads.merge == MERGE_NONE ? indices_count(heads.chosen, heads.n_heads) : 1;
}

/*
 * A hook that shows `reader` merged tiles, as head 0. With MERGE_NONE it is `reader` itself.
 * `n_keys` is of the longest row.
 */
Hook *merge_hook(Run *run, HeadChoice heads, size_t n_keys, Hook *reader);
