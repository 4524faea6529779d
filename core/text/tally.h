/* How often each distinct string was seen. */
#pragma once

#include <stdint.h>

#include "core/base/arena.h"
#include "core/base/text.h"

typedef struct {
    Text key;
    size_t count;
} Tallied;

/* Start from `{arena}`. */
typedef struct {
    Arena *arena;
    Tallied *items; /* in the order of first sight */
    size_t n_items;
    uint32_t *slots; /* (2 * capacity): an index into `items` plus one, or 0 */
    size_t capacity;
} Tally;

/* The key's item, which moves at the next call; NULL on failure. A new key is copied. */
Tallied *tally_add(Tally *tally, Text key, size_t count);
