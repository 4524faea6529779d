/* Catches, in each pass of a generation, the attention of every sequence's last query. */
#pragma once

#include "core/model/site.h"
#include "core/tasks/attention/gather.h"

typedef struct {
    Indices layers, heads;
    size_t n_layers, n_heads; /* that those choose among */
    HeadMerge merge;
    size_t n_remembered; /* keys before the queries' own */

    /* Of the pass under way. */
    const Layout *queries;
    View *caught; /* for each sequence, (chosen layers * chosen heads, keys) */
} GazeCatcher;

/* The number of heads left after choosing and merging. */
size_t gaze_n_heads(const GazeCatcher *catcher);

/* Adds a hook at `point` of each chosen layer. The catcher must stay where it is. */
void gaze_attach(Run *run, Hooks *hooks, const Arch *arch, Point point, const GazeCatcher *catcher);

/* Before a pass. With NULL `source`, the keys are the queries' own, cached ones included. */
void gaze_prepare(Run *run, GazeCatcher *catcher, const Layout *queries, const Layout *source);

/* After it: one sequence's (chosen layers * gaze_n_heads, keys), in `room`, or else run->kept. */
View gaze_keep(Run *run, const GazeCatcher *catcher, size_t sequence, float *room);
