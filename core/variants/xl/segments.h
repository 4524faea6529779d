/*
 * Transformer-XL's recurrence, as a mask.
 *
 * A layer's memory is that layer's input at earlier positions. So a whole row can go through one
 * layer at a time, if each query sees only its own segment and the memory just before it.
 */
#pragma once

#include <stddef.h>

#include "core/ops/attention/mask.h"

typedef struct {
    size_t length;        /* 0: the tokens of a request are one segment */
    size_t memory_length; /* the positions before its segment that a query sees */
    bool slides;          /* a query sees at most `memory_length` keys up to itself */
} Segmenting;

/* A row's keys are unused slots, memory from earlier requests, left padding, then its tokens. */
typedef struct {
    Span memory;
    size_t first_token;
    size_t position; /* of that token. Segments begin at multiples of their length. */
} Origin;

typedef struct {
    Sparsity as_mask;
    Segmenting rule;
    const Origin *origins; /* by Sequence.row */
} Segments;

Segments segments_create(Segmenting rule, const Origin *origins);

/* How far a key stands after the row's first token: negative in memory. Not for padding. */
static inline ptrdiff_t origin_offset(const Origin *origin, size_t key) {
    size_t memory_end = origin->memory.first + origin->memory.count;
    return (ptrdiff_t)key - (ptrdiff_t)(key < memory_end ? memory_end : origin->first_token);
}

/* The keys of the segment in which key `own` lies. Left padding counts as a segment. */
Span segments_around(const Segments *segments, const Sequence *keys, size_t own);

/* How many earlier positions the memory needs for a request that begins at `position`. */
size_t segments_memory_needed(Segmenting rule, size_t position);
