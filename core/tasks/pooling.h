/*
 * One vector for each row: sentence embeddings, and the token that a classifier of rows reads. Both
 * leave padding out, so that a row gives the same result alone and in a batch.
 */
#pragma once

#include "core/model/batch.h"
#include "core/model/model.h"

/* How many values an embedding has, unless the caller asks for another number. */
size_t pooling_width(const Model *model);

/*
 * From x (tokens, D) to as many leading values of each sequence's embedding as `pooled` has
 * columns. Every sequence starts with the `n_prompt_tokens` of a prompt.
 */
void pooling_apply(Run *run, const Pooling *pooling, const Batch *batch, size_t n_prompt_tokens,
                   View x, View pooled);

/* The same, from the first stack's input. */
void pooling_embed(Run *run, const Model *model, Batch batch, size_t n_prompt_tokens, View pooled);

/* Gives embeddings that were cut the length 1 again, if the model's own have it. */
void pooling_renormalize(const Pooling *pooling, View pooled);

/*
 * The token of each sequence that a HEAD_SEQUENCE classifies, as rows of the last stack's output,
 * in run->scratch. `source` is what the first stack read, and `last` what the last one did.
 */
size_t *pooling_pick(Run *run, const Arch *arch, const Batch *source, const Batch *last);
