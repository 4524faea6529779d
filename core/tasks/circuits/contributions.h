/*
 * The score, split into what each part wrote to the stream (direct logit attribution).
 *
 * Once each norm's scale is held at what it was in the pass, the score is u . stream + a constant,
 * for one direction u in each row. A part's contribution is u . what it added. Carried back through
 * a sublayer's projection, u splits that further: by head, by the token that a head read, or by
 * neuron. Biases and edits of the stream are summed in `rest`, so nothing is a remainder.
 */
#pragma once

#include "core/tasks/circuits/score.h"

#define WANTED_CONTRIBUTIONS                                       \
    (WANTED(WANT_CONTRIBUTIONS) | WANTED(WANT_KEY_CONTRIBUTIONS) | \
     WANTED(WANT_NEURON_CONTRIBUTIONS))

/* NULL if the stream reaches the head linearly, else the reason why not. */
const char *contributions_why_not(const Arch *arch);

typedef struct Contributions Contributions;

/*
 * Plans those of the three results that are wanted, and hooks that keep each row's values at its
 * aim's position. The edits must be among the hooks already. Returns NULL on failure.
 */
Contributions *contributions_plan(Run *run, const Forward *forward, const Aim *aims, Hooks *hooks,
                                  Results *results);

/* Fills the results after the pass, when the aims are complete. */
void contributions_fill(Contributions *plan);
