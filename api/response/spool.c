#include "api/response/spool.h"

#include <string.h>

#include "core/base/size.h"

/* A part's text stays in its core's cache until it is copied out. */
enum { PART_ITEMS = 1024 * FRAGMENT_STEP, PARTS_PER_THREAD = 8, TYPICAL_ITEM_SIZE = 11 };

bool spool_start(Spool *spool, const Fragment *fragments, Pool *pool, Arena *arena) {
    *spool = (Spool){pool, fragments};
    for (const Fragment *fragment = fragments; fragment; fragment = fragment->next) {
        if (fragment->kind == FRAGMENT_BYTES)
            continue;
        spool->part_room = size_max(spool->part_room, fragment_room(fragment, PART_ITEMS));
        spool->n_most_parts =
            size_max(spool->n_most_parts, size_div_up(fragment->n_items, PART_ITEMS));
    }
    spool->n_most_parts = size_min(spool->n_most_parts,
                                   size_min(PARTS_PER_THREAD * pool_width(pool), SPOOL_MAX_PARTS));
    spool->stage = arena_alloc(arena, spool->n_most_parts, spool->part_room);
    return fragments && spool->stage;
}

static void format_part(void *context, size_t part, size_t worker) {
    (void)worker;
    Spool *spool = context;
    size_t first = spool->n_done + part * PART_ITEMS;
    char *start = spool->stage + part * spool->part_room;
    char *end = fragment_write(spool->fragment, first,
                               size_min(PART_ITEMS, spool->fragment->n_items - first), start);
    spool->part_sizes[part] = (size_t)(end - start);
}

/* Formats about as much as the reader has room for, and at least a part for each thread. */
static void format_parts(Spool *spool, size_t room) {
    size_t n_left = spool->fragment->n_items - spool->n_done;
    size_t n_wanted =
        size_round_up(size_div_up(room, PART_ITEMS * TYPICAL_ITEM_SIZE), pool_width(spool->pool));
    spool->n_parts =
        size_min(size_min(n_wanted, spool->n_most_parts), size_div_up(n_left, PART_ITEMS));
    spool->part = 0;
    pool_for(spool->pool, spool->n_parts, format_part, spool);
    spool->n_done += size_min(spool->n_parts * PART_ITEMS, n_left);
}

static size_t copy_out(char *buffer, size_t room, const char *source, size_t size, size_t *offset) {
    size_t n = size_min(room, size - *offset);
    memcpy(buffer, source + *offset, n);
    *offset += n;
    return n;
}

size_t spool_read(Spool *spool, char *buffer, size_t capacity) {
    size_t used = 0;
    while (used < capacity && spool->fragment) {
        const Fragment *fragment = spool->fragment;
        if (spool->part < spool->n_parts) {
            size_t size = spool->part_sizes[spool->part];
            used +=
                copy_out(buffer + used, capacity - used,
                         spool->stage + spool->part * spool->part_room, size, &spool->part_offset);
            if (spool->part_offset == size) {
                spool->part++;
                spool->part_offset = 0;
            }
        } else if (spool->n_done == fragment->n_items) {
            spool->fragment = fragment->next;
            spool->n_done = 0;
        } else if (fragment->kind == FRAGMENT_BYTES) {
            used += copy_out(buffer + used, capacity - used, fragment->bytes, fragment->n_items,
                             &spool->n_done);
        } else {
            format_parts(spool, capacity - used);
        }
    }
    return used;
}
