/* What turns a stack's output into an answer: logits, or one vector for a row. */
#pragma once

#include "core/model/batch.h"
#include "core/model/model.h"

/* (rows, D) to (rows, head.n_outputs). For a HEAD_SEQUENCE the rows come from head_pick. */
View head_forward(Run *run, const Model *model, View x);

/* The same for the chosen outputs alone, without reading the rest unless it is adaptive. */
View head_forward_some(Run *run, const Model *model, View x, const int32_t *outputs,
                       size_t n_outputs);

/*
 * The token of each sequence that a HEAD_SEQUENCE classifies, as rows of the last stack's output,
 * in run->scratch. `source` is what the first stack read, and `last` what the last one did.
 */
size_t *head_pick(Run *run, const Arch *arch, const Batch *source, const Batch *last);

/* Writes one vector for each sequence into `pooled` (B, D). Padding is left out. */
void head_pool(Pooling pooling, const Batch *batch, View x, View pooled);
