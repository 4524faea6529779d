/*
 * How often each distinct string was seen. Items keep their index, so other arrays can run beside
 * them.
 */
#pragma once

#include <stdint.h>

#include "core/base/arena.h"
#include "core/base/text.h"

typedef struct {
    Text key;
    size_t count;
} CounterItem;

/* Start from `{arena}`. */
typedef struct {
    Arena *arena;
    CounterItem *items; /* in the order of first sight */
    size_t n_items;
    uint32_t *slots; /* (2 * capacity): an index into `items` plus one, or 0 */
    size_t capacity;
} Counter;

/* The key's item, which moves at the next call; NULL on failure. A new key is copied. */
CounterItem *counter_add(Counter *counter, Text key, size_t count);
