/*
 * Memory that is given out piece by piece and freed all at once, by one thread at a time.
 *
 * Nearly all that a request allocates dies together, so no code frees a piece, and no error path
 * can leak one. An arena takes large blocks from malloc and charges them to a Budget, which makes
 * the memory limit a property of allocation rather than of each caller.
 */
#pragma once

#include <stddef.h>

#include "core/base/budget.h"

typedef struct ArenaBlock ArenaBlock;

/* Start from `(Arena){.budget = ..., .error = ...}`. */
typedef struct {
    Budget *budget;     /* charged for every block; NULL for no limit */
    Error *error;       /* where a failure is recorded */
    size_t least_block; /* 0, or large for many large pieces, so that they share huge pages */
    ArenaBlock *top;    /* the block being filled */
    ArenaBlock *spare;  /* released blocks, kept for their warm pages */
} Arena;

typedef struct {
    ArenaBlock *block;
    size_t used;
} ArenaMark;

/*
 * Room for `count` items, not cleared; 64-byte aligned if it is that large, else 16. Returns NULL
 * on failure, and whenever the arena's error is set: after several allocations, check the last.
 */
void *arena_alloc(Arena *arena, size_t count, size_t item_size);
void *arena_zeroed(Arena *arena, size_t count, size_t item_size);
#define ARENA_NEW(arena, Type, count) ((Type *)arena_zeroed(arena, count, sizeof(Type)))

/* A copy of `size` bytes, with a NUL after them. */
void *arena_copy(Arena *arena, const void *data, size_t size);
char *arena_printf(Arena *arena, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Gets room for the next `n_pieces` in one block, where they share huge pages. */
void arena_reserve(Arena *arena, size_t n_pieces, size_t n_bytes);

/* Releasing a mark ends the life of everything allocated since it was taken. */
ArenaMark arena_mark(const Arena *arena);
void arena_release(Arena *arena, ArenaMark mark);

/* Gives all memory back. The arena may be used again. */
void arena_free(Arena *arena);
