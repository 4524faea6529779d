/*
 * What a stack reads: rows of tokens, packed end to end, so that rows of unequal length cost no
 * padding. Each array has one item a token. Padding that a caller sends itself is kept, and masked.
 */
#pragma once

#include "core/model/arch.h"
#include "core/ops/layout.h"

typedef struct {
    Layout layout;
    int32_t *ids;       /* within the vocabulary; NULL if `embeddings` stands in */
    View embeddings;    /* (tokens, d_embed), or empty */
    int32_t *type_ids;  /* NULL: all 0 */
    int32_t *positions; /* NULL: the architecture's own counting */
    bool *is_padding;   /* NULL: none is. Set through batch_set_padding. */

    const Variant *variant; /* the architecture's, with settings of this batch's own; or NULL */
    size_t n_memory;        /* keys that the variant puts before each row's tokens */
} Batch;

static inline bool batch_is_real(const Batch *batch, size_t token) {
    return !batch->is_padding || !batch->is_padding[token];
}

/* Takes the flags, and notes in the layout where each row's own tokens end. */
void batch_set_padding(Batch *batch, bool *is_padding);

/* The index of a sequence's first token that is not padding; its length if there is none. */
size_t batch_first_real(const Batch *batch, const Sequence *sequence);

/* The keys that a pass computes: each row's tokens, after its memory unless a cache holds that. */
Layout batch_keys(Arena *arena, const Batch *batch);

/* Each token's position, in run->scratch unless the batch brought its own. */
const int32_t *batch_positions(Run *run, const Batch *batch, const Arch *arch);

/*
 * Teacher forcing: the decoder's input for these labels is the start token, then all of each row
 * but its last. A label that is left out, and so is negative, is read as padding.
 */
Batch batch_shift_right(Run *run, const Layout *layout, const int32_t *labels, const Arch *arch);
