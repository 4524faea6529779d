/*
 * Self-attention within chunks, in time and memory linear in the length.
 *
 * Rounds are weighed by their softmax's denominators. That is one softmax over the keys of all
 * rounds, in which a key counts as often as it was seen.
 */
#pragma once

#include "core/ops/attention.h"
#include "core/ops/chunks.h"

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
