#include "core/text/tally.h"

#include <xxhash.h>

#include "core/base/size.h"
#include "core/text/unicode.h"

/* The slot that holds the key, or the empty one where it belongs. */
static uint32_t *slot_of(const Tally *tally, Text key) {
    for (size_t i = XXH3_64bits(key.data, key.size);; i++) {
        uint32_t *slot = &tally->slots[i & (2 * tally->capacity - 1)];
        if (!*slot || text_equals(tally->items[*slot - 1].key, key))
            return slot;
    }
}

static bool grow(Tally *tally) {
    Tally grown = {tally->arena, .n_items = tally->n_items,
                   .capacity = size_max(2 * tally->capacity, 256)};
    if (grown.capacity > UINT32_MAX)
        return error_no_memory(tally->arena->error);
    grown.items = arena_alloc(tally->arena, grown.capacity, sizeof *grown.items);
    grown.slots = ARENA_NEW(tally->arena, uint32_t, 2 * grown.capacity);
    if (!grown.slots)
        return false;
    for (uint32_t i = 0; i < tally->n_items; i++) {
        grown.items[i] = tally->items[i];
        *slot_of(&grown, grown.items[i].key) = i + 1;
    }
    *tally = grown;
    return true;
}

Tallied *tally_add(Tally *tally, Text key, size_t count) {
    if (tally->n_items == tally->capacity && !grow(tally))
        return NULL;
    uint32_t *slot = slot_of(tally, key);
    if (!*slot) {
        if (!(key.data = arena_copy(tally->arena, key.data, key.size)))
            return NULL;
        tally->items[tally->n_items] = (Tallied){key};
        *slot = (uint32_t)++tally->n_items;
    }
    Tallied *item = &tally->items[*slot - 1];
    item->count += count;
    return item;
}
