/*
 * The tables at a model's two ends, in each form that they come in: those that turn tokens, their
 * types and their positions into vectors, and the one that turns vectors into logits.
 */
#pragma once

#include "core/model/batch.h"
#include "core/model/model.h"

/* (n, d_embed), before any scaling. */
View token_vectors(Run *run, const Model *model, size_t stack, const int32_t *ids, size_t n);

/* Those of a batch's ids, or a copy of the vectors that it brought, which edits may change. */
View input_vectors(Run *run, const Model *model, size_t stack, const Batch *batch);

/* Each is (tokens, arch_d_positions), or empty if the model adds nothing of the kind. */
View type_vectors(Run *run, const Model *model, size_t stack, const Batch *batch);
View position_vectors(Run *run, const Model *model, size_t stack, const int32_t *positions,
                      size_t n);

/* The head's last product: (rows, all outputs), or (rows, outputs.count) without reading the rest.
 */
View unembed(Run *run, const Model *model, View x, Ids outputs);
