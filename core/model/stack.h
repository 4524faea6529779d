/* The forward pass: the only one, for every family, with or without a cache or hooks. */
#pragma once

#include "core/model/batch.h"
#include "core/model/cache.h"
#include "core/model/model.h"
#include "core/model/site.h"
#include "core/ops/mask.h"
#include "core/ops/pointwise.h"

typedef struct {
    const Model *model;
    size_t stack;
    const Batch *batch;
    Mask mask;          /* the batch's padding and the model's relative bias are added to it */
    const Hooks *hooks; /* or NULL */
    Cache *cache;       /* or NULL. With one, the batch has no padding. */

    /* For the second stack. Each sequence attends to the source's sequence number `row`. */
    const Batch *source;
    bool is_source_paired; /* or, if this is set, to the one at its own index */
    View source_output;
    Mask cross_mask; /* with no padding of its own, it gets the source's */

    Dropout dropout;      /* of the embeddings and of each sublayer's output, in training */
    bool has_blind_query; /* set if some query saw no key */
} Pass;

/* Returns (tokens, arch_d_output), after any final norm, in run->scratch. */
View stack_forward(Run *run, Pass *pass);

/* The embeddings of ids, (n, D), before any scaling. */
View stack_look_up(Run *run, const Model *model, size_t stack, const int32_t *ids, size_t n);

/* The stack's final norm, if it has one. */
View stack_finish(Run *run, const Model *model, size_t stack, View x);

/* Bytes of scratch that a pass over this many tokens is sure to need, to refuse before the work. */
size_t stack_least_memory(const Arch *arch, size_t n_tokens);
