/*
 * Transformer-XL (Dai et al., 2019), as the rest of the program sees it: a Variant of
 * self-attention, and the memory that a client carries from one request to the next.
 *
 * A row is cut into segments, and each layer's memory is its input at earlier positions
 * (segments.h). Scores depend on the distance between tokens, not on their positions (relative.h).
 */
#pragma once

#include "core/model/pass.h"
#include "core/variants/xl/segments.h"

/* Each layer's input at the positions before a batch. All of it goes by Sequence.row. */
typedef struct {
    size_t n_rows, n_slots; /* B and M */
    float *states;          /* (L, B, M, D); NULL: zeros */
    size_t *lengths;        /* (B): how many of a row's slots, the last ones, are in use */
    size_t *positions;      /* (B): of the token that comes next */
} Memory;

/* A model's settings, or a batch's copy of them, which may differ and have a memory. */
typedef struct {
    Variant variant;
    Segmenting segments;
    size_t max_distance;    /* longer ones count as this; 0: no limit */
    bool starts_with_zeros; /* the first memory is full of zeros, not empty */
    const Memory *memory;   /* or NULL */
} Xl;

/* Checks the settings, and gives a copy to the architecture. */
bool xl_install(Xl xl, Arch *arch, Arena *arena, Error *error);

/* NULL for another variant, or none. */
const Xl *xl_of(const Variant *variant);

/* Has the batch read under these settings. With no memory in them, it gets the model's first. */
void xl_give(Run *run, Xl xl, Batch *batch);

/* A Memory with room for its rows' numbers, all 0, in run->kept. NULL on failure. */
Memory *memory_create(Run *run, size_t n_rows);

/* Where a sequence's memory and tokens lie among its keys. */
Origin memory_origin(const Batch *batch, const Sequence *sequence);

/*
 * Adds hooks that keep what the next request needs to go on as if the two were one. Returns that
 * memory, or NULL on failure; the caller gives it zeroed `states` before the pass. The batch has
 * been through xl_give, and no row has padding between its real tokens.
 */
Memory *memory_attach(Run *run, const Arch *arch, const Batch *batch, Hooks *hooks);
