#include "core/text/learn/counter.h"

#include <xxhash.h>

#include "core/base/size.h"

/* The slot that holds the key, or the empty one where it belongs. */
static uint32_t *slot_of(const Counter *counter, Text key) {
    for (size_t i = XXH3_64bits(key.data, key.size);; i++) {
        uint32_t *slot = &counter->slots[i & (2 * counter->capacity - 1)];
        if (!*slot || text_equals(counter->items[*slot - 1].key, key))
            return slot;
    }
}

static bool grow(Counter *counter) {
    Counter grown = {counter->arena, .n_items = counter->n_items,
                     .capacity = size_max(2 * counter->capacity, 256)};
    if (grown.capacity > UINT32_MAX)
        return error_no_memory(counter->arena->error);
    grown.items = arena_alloc(counter->arena, grown.capacity, sizeof *grown.items);
    grown.slots = ARENA_NEW(counter->arena, uint32_t, 2 * grown.capacity);
    if (!grown.slots)
        return false;
    for (uint32_t i = 0; i < counter->n_items; i++) {
        grown.items[i] = counter->items[i];
        *slot_of(&grown, grown.items[i].key) = i + 1;
    }
    *counter = grown;
    return true;
}

CounterItem *counter_add(Counter *counter, Text key, size_t count) {
    if (counter->n_items == counter->capacity && !grow(counter))
        return NULL;
    uint32_t *slot = slot_of(counter, key);
    if (!*slot) {
        if (!(key.data = arena_copy(counter->arena, key.data, key.size)))
            return NULL;
        counter->items[counter->n_items] = (CounterItem){key};
        *slot = (uint32_t)++counter->n_items;
    }
    CounterItem *item = &counter->items[*slot - 1];
    item->count += count;
    return item;
}
