/*
 * Chunked attention as hooks see it: a line for each query, with its keys of all rounds merged in
 * the tokens' order. `chunks` has each head of each sequence.
 */
#pragma once

#include "core/ops/attention.h"
#include "core/ops/chunks.h"

/* Shows each line to the readers, as a sparse tile, for which it computes the weights anew. */
void chunked_lines_show(Run *run, const Attention *in, const Chunks *chunks, bool shuns_self);

/* An edit needs the whole matrix, so this is op_attention with the chunks as a mask. */
View chunked_lines_edit(Run *run, const Attention *in, const Chunks *chunks, bool shuns_self,
                        bool *has_blind_query);
