/* The keys and values of tokens that a decoder has already read, so that each is computed once. */
#pragma once

#include "core/model/arch.h"
#include "core/ops/relative.h"

typedef struct {
    View k, v;
} KeysValues;

/* A slot holds one sequence, in rows slot * capacity and on of each layer's views. */
typedef struct {
    size_t n_layers, capacity;
    KeysValues *self;
    KeysValues *cross; /* of the source, which the first pass computes */
    bool has_cross;
    Relative *relatives; /* with relative positions, each layer's keys, likewise */
    size_t n_remembered; /* keys before each slot's tokens, within its capacity */
    const size_t *slots; /* for each sequence of the next pass; the caller sets it */
} Cache;

/* For the last stack, in run->kept. `n_source_tokens` is 0 without an encoder. */
Cache cache_create(Run *run, const Arch *arch, size_t n_slots, size_t capacity,
                   size_t n_source_tokens);

/* Where the keys of a pass's sequences lie, these new ones included. In run->scratch. */
Layout cache_layout(Run *run, const Cache *cache, const Layout *fresh);

/* Stores a pass's keys and values after each sequence's past, and returns the layer's views. */
KeysValues cache_append(Run *run, const Cache *cache, size_t layer, const Layout *layout,
                        KeysValues fresh);

/* Makes one slot's memory and first `n_tokens` those of another, as when a beam forks. */
void cache_fork(Run *run, const Cache *cache, size_t from_slot, size_t to_slot, size_t n_tokens);
