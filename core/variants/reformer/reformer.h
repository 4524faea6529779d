/*
 * Reformer (Kitaev, Kaiser and Levskaya, 2020), as the rest of the program sees it: a Variant of
 * self-attention whose time and memory are linear in the length, and a residual scheme whose memory
 * in training does not grow with depth. A model may have either without the other.
 *
 * Each layer's `attention` says whether it is local or LSH. Both cut a row into chunks (chunks.h);
 * LSH first sorts the tokens by a hash of their queries (hashing.h).
 */
#pragma once

#include "core/model/pass.h"
#include "core/variants/reformer/hashing.h"

typedef struct {
    Variant variant;
    Chunking local, lsh;
    Hashing hashing;
} Reformer;

/* Checks the settings, and gives a copy to an architecture whose layers have their kinds. */
bool reformer_install(Reformer reformer, Arch *arch, Arena *arena, Error *error);

/* NULL if the architecture has another variant, or none. */
const Reformer *reformer_of(const Arch *arch);

/*
 * Two streams, each of which a sublayer reads while it adds to the other:
 *
 *     first += attention(second)        second += feed_forward(first)
 *
 * So a layer's inputs follow from its outputs by subtracting. Under a tape no activation is kept:
 * the backward pass computes each layer again. The output is both streams side by side.
 */
extern const Residual RESIDUAL_REVERSIBLE;

/*
 * Block.state while reversible layers run under a tape. Subtracting leaves rounding errors, which
 * could put a token in another bucket the second time.
 */
typedef struct {
    View buckets; /* (L * tokens, H * rounds) */
    bool is_replay;
} KeptBuckets;
