/*
 * Plays fragments out as bytes, a buffer at a time. Formatting floats can take longer than
 * computing them, so each buffer's parts are formatted on every core.
 */
#pragma once

#include "api/response/fragment.h"

enum { SPOOL_MAX_PARTS = 64 };

typedef struct {
    Pool *pool;
    const Fragment *fragment; /* the one being played; NULL at the end */
    size_t n_done;            /* of its items */
    /* Parts of a tensor that are formatted and wait to be read. */
    char *stage;
    size_t part_room, n_most_parts;
    size_t n_parts, part, part_offset;
    size_t part_sizes[SPOOL_MAX_PARTS];
} Spool;

/* Takes from `arena` all the memory that playing needs, so that reading cannot fail. */
bool spool_start(Spool *spool, const Fragment *fragments, Pool *pool, Arena *arena);

/* Whether it has tensors to format, and has not reached its end. */
static inline bool spool_has_work(const Spool *spool) {
    return spool->fragment && spool->n_most_parts > 0;
}

/* Returns how many bytes it wrote: `capacity`, unless it reached the end. */
size_t spool_read(Spool *spool, char *buffer, size_t capacity);
