/*
 * The keys and values of tokens that a decoder has already read, so that each is computed once.
 * It has a slot for each sequence that can be under way, and beams fork by copying one.
 *
 * A layer with a window keeps only that many keys, and fewer than CACHE_STRIDE more: when its slot
 * is full, the oldest CACHE_STRIDE go and the rest move up. A ring would move nothing, but its keys
 * would be summed in another order, and a cached row would no longer have the bits of a fresh one.
 */
#pragma once

#include "core/model/arch.h"

enum { CACHE_STRIDE = 32 };

typedef struct {
    View k, v; /* each (keys, G * d) */
} KeysValues;

typedef struct {
    KeysValues self;  /* (slots * capacity, G * d) */
    size_t capacity;  /* keys in a slot, which begins at row slot * capacity */
    KeysValues cross; /* (source tokens, G * d) */
} CacheLayer;

typedef struct {
    CacheLayer *layers;
    size_t n_layers;
    size_t most_keys;    /* that a sequence can come to */
    size_t n_memory;     /* of those, the ones before its tokens */
    const size_t *slots; /* for each sequence of the next pass; the caller sets it */
    void *state;         /* what a Variant keeps from pass to pass */
} Cache;

/* For the last stack, in run->kept. `n_source_tokens` is 0 without an encoder. */
Cache cache_create(Run *run, const Arch *arch, size_t n_slots, size_t most_keys,
                   size_t n_source_tokens);

/*
 * Stores a pass's keys and values, which lie as `layout` says, after each sequence's past. Returns
 * all that its queries may see, and in *keys where each sequence's lie, in run->scratch. Keys that
 * have left the window count there too, and must not be read.
 */
KeysValues cache_append(Run *run, const Cache *cache, size_t layer, const Layout *layout,
                        KeysValues fresh, Layout *keys);

/* Stores the source's keys and values, unless these are empty, and returns the layer's views. */
KeysValues cache_keep_source(Run *run, const Cache *cache, size_t layer, KeysValues fresh);

/*
 * Fills a slot as if it had been given `n_tokens`, a piece at a time: `known` has the keys and
 * values from token `first` on. Those past `n_tokens`, or that have left the window, are skipped.
 */
void cache_restore(const Cache *cache, size_t layer, size_t slot, size_t n_tokens, size_t first,
                   KeysValues known);

/* Makes one slot's memory and first `n_tokens` those of another, as when a beam forks. */
void cache_fork(Run *run, const Cache *cache, size_t from_slot, size_t to_slot, size_t n_tokens);
