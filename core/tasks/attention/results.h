/*
 * The results that are made of attention weights. Each function plans its tensors, and adds hooks
 * that fill them a tile at a time, as the pass goes by.
 */
#pragma once

#include "core/model/batch.h"
#include "core/model/site.h"
#include "core/tasks/attention/reduce.h"

typedef struct {
    const char *name; /* with top_k, the keys' positions are this and "_keys" */
    size_t stack;
    Point point; /* POINT_PATTERN or POINT_CROSS_PATTERN */
    const Layout *queries, *keys;
    const Layout *rows; /* of the result: groups if tokens are merged, else the first queries */
    const Groups *query_groups, *key_groups; /* needed if tokens are merged */
    Selection select;
    Reduction reduce;
} PatternRequest;

/* Plans the results, and adds the hooks that will fill them. */
void patterns_attach(Run *run, const Arch *arch, const PatternRequest *request, Hooks *hooks,
                     Results *results);

/* Plans the group "head_stats", each (L, B, H), for the first stack, and adds its hooks. */
void head_stats_attach(Run *run, const Arch *arch, const Batch *batch, const Selection *select,
                       Hooks *hooks, Results *results);

/* Plans "rollout", (B, T, T), over every layer and head of the first stack, and adds its hooks. */
void rollout_attach(Run *run, const Arch *arch, const Layout *layout, const Layout *keys,
                    Positions positions, Hooks *hooks, Results *results);
