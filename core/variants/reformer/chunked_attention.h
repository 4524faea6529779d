/*
 * Self-attention within chunks, in time and memory linear in the length.
 *
 * Rounds are weighed by their softmax's denominators. That is one softmax over the keys of all
 * rounds, in which a key counts as often as it was seen.
 */
#pragma once

#include "core/ops/attention/attention.h"
#include "core/variants/reformer/chunks.h"

/*
 * As op_attention, where queries and keys are the same tokens and each head has its own keys.
 *
 * With `buckets`, (tokens, n_heads * rounds), it is LSH attention: chunks follow the buckets, and a
 * token attends to itself only if it sees no other. With none, tokens keep their order.
 *
 * Hooks see each query's keys in the tokens' order, with the log of a key's count in its score.
 */
View op_chunked_attention(Run *run, const Attention *attention, const Chunking *chunking,
                          View buckets, bool *has_blind_query);

/* The two ways in which it serves hooks. `chunks` is (sequences, heads). */

/* Shows each query's row to the readers, as a sparse tile, for which it computes the weights anew.
 */
void chunked_hooks_read(Run *run, const Attention *in, const Chunks *chunks, bool shuns_self);

/* An edit needs the whole matrix, so this is op_attention with the chunks as a mask. */
View chunked_hooks_edit(Run *run, const Attention *in, const Chunks *chunks, bool shuns_self,
                        bool *has_blind_query);
