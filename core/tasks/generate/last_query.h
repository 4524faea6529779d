/*
 * The attention of each new token. In every pass of a generation, hooks catch the weights of each
 * sequence's last query, which is the one that chooses the next token. No other row is kept.
 */
#pragma once

#include "core/model/site.h"
#include "core/tasks/attention/merge.h"

typedef struct {
    Indices layers;
    size_t n_layers; /* that those choose among */
    HeadChoice heads;
    size_t n_memory; /* keys before the queries' own */

    /* Of the pass under way. */
    const Layout *queries;
    View *caught; /* for each sequence, (chosen layers * chosen heads, keys) */
} LastQuery;

/* Adds a hook at `point` of each chosen layer. The LastQuery must stay where it is. */
void last_query_attach(Run *run, Hooks *hooks, const Arch *arch, Point point,
                       const LastQuery *last);

/* Before a pass. With NULL `source`, the keys are the queries' own, cached ones included. */
void last_query_prepare(Run *run, LastQuery *last, const Layout *queries, const Layout *source);

/* After it: one sequence's (chosen layers * heads_left, keys), in `room`. */
View last_query_keep(Run *run, const LastQuery *last, size_t sequence, float *room);
