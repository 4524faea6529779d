/*
 * One vector for each row: sentence embeddings, and the token that a classifier of rows reads. Both
 * leave padding out, so that a row gives the same result alone and in a batch.
 */
#pragma once

#include "core/model/batch.h"
#include "core/model/model.h"

/* Writes each sequence's vector, from x (tokens, D), into `pooled` (B, D). Padding is left out. */
void pooling_apply(Pooling pooling, const Batch *batch, View x, View pooled);

/* Runs the first stack, and pools as many of its output's first columns as `pooled` has. */
void pooling_embed(Run *run, const Model *model, Batch batch, View pooled);

/*
 * The token of each sequence that a HEAD_SEQUENCE classifies, as rows of the last stack's output,
 * in run->scratch. `source` is what the first stack read, and `last` what the last one did.
 */
size_t *pooling_pick(Run *run, const Arch *arch, const Batch *source, const Batch *last);
