/*
 * Which rows of a View belong to which row of the batch. Rows are packed end to end and never
 * padded to a rectangle, so every product is one dense call and no work goes to padding.
 */
#pragma once

#include "core/base/run.h"

/* A range of indices. */
typedef struct {
    size_t first, count;
} Span;

typedef struct {
    size_t first, length; /* its rows in the View */
    size_t row;           /* the request's row that it stands for; beams share one */
    size_t n_past;        /* tokens before these, which a cache or a Past holds */
    size_t n_trailing;    /* padding that the caller sent at its end */
    size_t n_leading;     /* and at its start */
} Sequence;

typedef struct {
    Sequence *sequences;
    size_t n_sequences;
    size_t n_tokens, longest; /* the sum and the largest of the lengths */
} Layout;

/* Packs sequences end to end, in run->kept. With NULL `lengths`, each is `length` long. */
Layout layout_pack(Run *run, size_t n_sequences, const size_t *lengths, size_t length);

/* Adds a sequence, for which `sequences` has room. */
void layout_append(Layout *layout, Sequence sequence);

static inline bool layout_is_ragged(const Layout *layout) {
    return layout->n_tokens != layout->n_sequences * layout->longest;
}
