/*
 * The keys and values of tokens that a decoder has already read, so that each is computed once.
 * It has a slot for each sequence that can be under way, and beams fork by copying one.
 */
#pragma once

#include "core/model/arch.h"
#include "core/ops/layout.h"

typedef struct {
    View k, v; /* each (keys, G * d) */
} KeysValues;

typedef struct {
    size_t n_layers;
    size_t capacity;     /* keys in a slot, which begins at row slot * capacity */
    KeysValues *self;    /* for each layer, (slots * capacity, G * d) */
    KeysValues *cross;   /* for each layer, (source tokens, G * d) */
    size_t n_memory;     /* keys before each slot's tokens, within its capacity */
    const size_t *slots; /* for each sequence of the next pass; the caller sets it */
    void *state;         /* what a Variant keeps from pass to pass */
} Cache;

/* For the last stack, in run->kept. `n_source_tokens` is 0 without an encoder. */
Cache cache_create(Run *run, const Arch *arch, size_t n_slots, size_t capacity,
                   size_t n_source_tokens);

/* Where the keys of a pass's sequences lie, these new ones included. In run->scratch. */
Layout cache_keys(Run *run, const Cache *cache, const Layout *fresh);

/* Stores a pass's keys and values after each sequence's past, and returns the layer's views. */
KeysValues cache_append(Run *run, const Cache *cache, size_t layer, const Layout *layout,
                        KeysValues fresh);

/* Stores the source's keys and values, unless these are empty, and returns the layer's views. */
KeysValues cache_keep_source(Run *run, const Cache *cache, size_t layer, KeysValues fresh);

/* Makes one slot's memory and first `n_tokens` those of another, as when a beam forks. */
void cache_fork(Run *run, const Cache *cache, size_t from_slot, size_t to_slot, size_t n_tokens);
