/*
 * Collects one layer's attention weights, for what needs more than a tile at a time. The layers use
 * one buffer in turn, so memory does not grow with depth.
 */
#pragma once

#include "core/tasks/attention/merge.h"

/* One buffer, which the layers use in turn. */
typedef struct {
    const Layout *queries, *keys;
    HeadChoice heads;
    View weights; /* (query tokens, heads_left * longest S); allocated by gather_start */
} Gather;

void gather_start(Run *run, Gather *gather);

/* Called when a layer's weights are all in. */
typedef void GatherDone(Run *run, const Gather *gather, void *context, size_t slot);

/* A hook for one layer's pattern; NULL on failure. `slot` is passed on to `done`. */
Hook *gather_hook(Run *run, const Gather *gather, GatherDone *done, void *context, size_t slot);

/* (T, S) of one sequence and head. */
View gather_matrix(const Gather *gather, size_t sequence, size_t head);
