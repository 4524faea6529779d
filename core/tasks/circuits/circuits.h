/*
 * The results of a Forward that are about its score: what adds up to it, its gradients, and what
 * edits do to it. This file orders their steps around the request's own pass, which runs under a
 * tape if gradients are wanted of it. Each result has a file of its own.
 */
#pragma once

#include "core/tasks/circuits/contributions.h"

#define WANTED_OF_SCORE (WANTED(WANT_SCORE) | WANTED(WANT_ATTRIBUTION) | WANTED_CONTRIBUTIONS)

typedef struct Circuits Circuits;

/* Whether the request's pass is followed by others, which need edits_attach_to_replay. */
bool circuits_replay_edits(const Forward *forward);

/* Whether the request's pass must be recorded. */
bool circuits_need_tape(const Forward *forward);

/* Plans the results and their hooks, after the edits'. Returns NULL on failure. */
Circuits *circuits_plan(Run *run, const Forward *forward, Edits replayed, Hooks *hooks,
                        Results *results);

/* Bytes that the work is sure to need, to refuse before it. */
size_t circuits_least_memory(const Forward *forward);

/* After the pass: finds the scores, and under a tape runs the backward pass. */
void circuits_score(Circuits *plan, const Pass *pass);

/* Once the pass's memory is free: fills the other results, and says what was explained. */
void circuits_finish(Circuits *plan, ForwardOutput *output);
