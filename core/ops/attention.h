/* softmax(scale * Q K^T + bias) V, for every use: self and cross, cached or not, any mask. */
#pragma once

#include "core/ops/hook.h"
#include "core/ops/mask.h"
#include "core/ops/relative.h"

typedef struct {
    View q;                       /* (query tokens, n_heads * d) */
    View k, v;                    /* (key tokens, n_key_heads * d), and v may have another d */
    const Layout *queries, *keys; /* sequence i of one attends to sequence i of the other */
    size_t n_heads, n_key_heads;  /* neighbouring query heads share a key head */
    float scale;
    const Mask *mask;
    const Hook *scores, *pattern;

    /* These need a mask with segments. */
    Relative relative;
    /* Unless empty, what gets the gradients of k and v from the queries of later segments. */
    View remembered_k, remembered_v;
} Attention;

/*
 * Returns each head's weighted sum, (query tokens, n_heads * d of v). A query that sees no key gets
 * zeros, and sets *has_blind_query.
 *
 * It works on a tile of queries at a time, so memory grows with S, not T x S, unless a hook edits.
 * Under a tape, no two sequences may share keys.
 */
View op_attention(Run *run, const Attention *attention, bool *has_blind_query);
