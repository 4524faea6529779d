/*
 * A generation's dealings with its run's prefix cache. What is known of each prompt goes into the
 * generation's own cache before the first pass, and hooks hand on what that pass computes. They
 * see every token's keys, even in a layer whose cache keeps only a window of them.
 */
#pragma once

#include "core/tasks/generate/generate.h"

/* Whether the run has a prefix cache, and the prompt's keys and values follow from its ids alone.
 */
bool prefix_is_reusable(const Run *run, const Generate *generate);

/* Fills a slot with the start of a row's prompt, and returns for how many tokens. */
size_t prefix_recall(Run *run, const Generate *generate, size_t row, const Cache *cache,
                     size_t slot);

/* Adds the hooks. `generate` must stay where it is. */
void prefix_attach(Run *run, Hooks *hooks, const Generate *generate);
