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
    Merging layer_merging;
    size_t n_memory; /* keys before the queries' own */

    /* Of the pass under way. */
    const Layout *queries;
    View *caught; /* for each sequence, (chosen layers * chosen heads, keys) */
} LastQuery;

/* How many layers are left after choosing and merging. */
static inline size_t last_query_layers(const LastQuery *last) {
    return last->layer_merging ? 1 : indices_count(last->layers, last->n_layers);
}

/* Adds a hook at `point` of each chosen layer. The LastQuery must stay where it is. */
void last_query_attach(Run *run, Hooks *hooks, const Arch *arch, Point point,
                       const LastQuery *last);

/* Before a pass. With NULL `source`, the keys are the queries' own, cached ones included. */
void last_query_prepare(Run *run, LastQuery *last, const Layout *queries, const Layout *source);

/* After it: one sequence's (layers left * heads left, keys), in `room`. */
View last_query_keep(Run *run, const LastQuery *last, size_t sequence, float *room);
