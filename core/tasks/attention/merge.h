/*
 * Merges the heads of attention weights a tile at a time, so that no matrix is ever held. It stands
 * between attention and another hook, which sees a single head.
 */
#pragma once

#include "core/ops/hook.h"
#include "core/tasks/results.h"

typedef enum { HEADS_APART, HEADS_MEAN, HEADS_MAX } HeadMerge;

/* Some of a stack's heads, and what becomes of them. */
typedef struct {
    Indices chosen;
    size_t n_heads; /* that `chosen` chooses among */
    HeadMerge merge;
} HeadChoice;

/* How many heads are left after choosing and merging. */
static inline size_t heads_left(HeadChoice heads) {
    return heads.merge == HEADS_APART ? indices_count(heads.chosen, heads.n_heads) : 1;
}

/*
 * A hook that shows `reader` merged tiles, as head 0. With HEADS_APART it is `reader` itself.
 * `n_keys` is of the longest row.
 */
Hook *merge_hook(Run *run, HeadChoice heads, size_t n_keys, Hook *reader);
