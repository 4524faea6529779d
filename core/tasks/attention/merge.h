/* Merges the heads of attention weights a tile at a time, so that no matrix is ever held. */
#pragma once

#include "core/ops/hook.h"
#include "core/tasks/select.h"

typedef enum { HEADS_APART, HEADS_MEAN, HEADS_MAX } HeadMerge;

typedef struct {
    HeadMerge merge;
    Indices heads;
    size_t n_heads; /* that `heads` chooses among */
    size_t n_keys;  /* of the longest row */
} Merger;

/* A hook that shows `reader` merged tiles, as head 0. With HEADS_APART it is `reader` itself. */
Hook *merge_hook(Run *run, Merger merger, Hook *reader);
