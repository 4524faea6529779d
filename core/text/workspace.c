#include "core/text/workspace.h"

#include <string.h>

/* One character can decompose into 11 times its bytes, and a pipeline copies it several times. */
enum { MAX_GROWTH = 256 };

Workspace workspace_start(Run *run, size_t size) {
    size_t allowance = size_add(size_mul(size, MAX_GROWTH), 64 * KIB);
    /* The cap lets positions be 32 bits wide. */
    return (Workspace){.run = run, .allowance = size_min(allowance, INT32_MAX)};
}

bool workspace_spend(Workspace *ws, size_t size) {
    if (size > ws->allowance)
        return run_invalid(ws->run, "text_too_large", NULL,
                           "The tokenizer's rules turn this text into more than %d times its size, "
                           "or 2 GiB. Send less text, or check the model's tokenizer.json.",
                           MAX_GROWTH);
    ws->allowance -= size;
    return true;
}

void *list_reserve(Workspace *ws, List *list, size_t capacity, size_t item_size) {
    if (list->items && capacity <= list->capacity)
        return list->items;
    capacity = size_max(capacity, size_max(2 * list->capacity, 32));
    void *items = arena_alloc(&ws->run->scratch, capacity, item_size);
    if (!items)
        return NULL;
    if (list->items)
        memcpy(items, list->items, list->count * item_size);
    list->items = items;
    list->capacity = capacity;
    return items;
}
