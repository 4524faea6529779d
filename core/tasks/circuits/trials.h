/*
 * The exact sweep. A trial is one row with one place's change pasted in, run on to its score. It
 * computes only what that change can reach:
 *
 *   - It starts at the place's layer, from the stream that the request's own pass had there.
 *   - In a causal stack it starts at the first position that changes, and reads the keys and values
 *     of earlier ones from that pass. If nothing changes up to the score's position, it never runs.
 *
 * Trials run in waves of bounded size. Each joins its wave at its own layer, so even trials of one
 * token make products of many rows, and the weights are read once a wave.
 */
#pragma once

#include "core/tasks/circuits/sweep.h"

typedef struct Trials Trials;

/*
 * Refuses a sweep that could not meet the deadline. Otherwise has the request's pass keep what the
 * trials start from. `replayed` is from edits_attach_to_replay. Returns NULL on failure.
 */
Trials *trials_plan(const SweepPlan *plan, Edits replayed);

/* Fills the sweep's result. `encoded` is the first stack's output, if there is a second. */
void trials_run(Trials *trials, const Aim *aims, View encoded);

/* Where a trial starts: at the site's layer, or at the next if the site is that one's whole input.
 */
static inline size_t trials_first_layer(const Arch *arch, Site site) {
    return site.layer + (site.point == POINT_RESID_POST && !arch->residual &&
                         site.layer + 1 < arch->n_layers[site.stack]);
}

/* The first step of trials_plan, in trials_cost.c. */
bool trials_check_cost(const SweepPlan *plan);
