/* What a pass over segments needs, and the memory that it starts from: see core/ops/segments.h. */
#pragma once

#include "core/model/batch.h"
#include "core/ops/segments.h"

/* Each layer's input at the positions before a batch. All of it goes by Sequence.row. */
typedef struct Memory {
    size_t n_rows, n_slots; /* B and M */
    float *states;          /* (L, B, M, D); NULL: zeros */
    size_t *lengths;        /* how many of a row's slots, the last ones, are in use */
    size_t *positions;      /* of the token that comes next */
} Memory;

/* How many keys come before each row's tokens. */
static inline size_t memory_n_slots(const Batch *batch) {
    return batch->memory ? batch->memory->n_slots : 0;
}

/* A Memory with room for its rows' numbers, all 0, in run->kept. NULL on failure. */
Memory *memory_create(Run *run, size_t n_rows);

/* What a model remembers before it has read anything: zeros, or NULL for nothing. */
const Memory *memory_initial(Run *run, const Arch *arch, size_t n_rows);

/* A layer's states, (B * M, D). Zeros are a single row, in run->scratch. */
View memory_states(Run *run, const Memory *memory, size_t layer, size_t d_model);

Origin memory_origin(const Batch *batch, const Sequence *sequence);

/* The keys that a pass computes: each row's tokens, after its memory unless a cache holds that. */
Layout memory_keys(Arena *arena, const Batch *batch);

/* The keys of a pass's self-attention, and where each comes from. All in run->scratch. */
typedef struct {
    Layout keys; /* as memory_keys */
    /* For each key, its row among the states and then the tokens; NULL if all are tokens. */
    size_t *sources;
    const bool *is_padding; /* for each key, or NULL */
    Segments segments;
} Recall;

/* For any model: without segments, the keys are just the batch's tokens. */
Recall memory_recall(Run *run, const Arch *arch, const Batch *batch);
