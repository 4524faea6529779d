/*
 * softmax(scale * Q K^T + bias) V, for every use: self and cross, cached or not, under any mask.
 *
 * It works on a tile of queries at a time, and shows each tile to its hooks. So memory grows with
 * S, not with T x S, unless a hook edits. The same goes for the backward pass, which computes each
 * tile again.
 */
#pragma once

#include "core/ops/attention/mask.h"
#include "core/ops/hook.h"

typedef struct ScoreTerm ScoreTerm;

typedef struct {
    View q;                      /* (query tokens, n_heads * d) */
    View k, v;                   /* (key tokens, n_key_heads * d), and v may have another d */
    Layout queries, keys;        /* sequence i of one attends to sequence i of the other */
    size_t n_heads, n_key_heads; /* neighbouring query heads share a key head */
    float scale;
    float soft_cap;       /* on the scaled products, before any bias: see pointwise.h. 0: none */
    bool has_huge_scores; /* so that their rounding shows in the weights: sum them in parts */
    Mask mask;
    const Hook *scores, *pattern;
    ScoreTerm *term; /* more to add to the scores, or NULL: see tiles.h */
} Attention;

/*
 * Returns each head's weighted sum, (query tokens, n_heads * d of v). A query that sees no key gets
 * zeros, and sets *has_blind_query. Under a tape, no two sequences may share keys.
 */
View op_attention(Run *run, const Attention *attention, bool *has_blind_query);
