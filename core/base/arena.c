#include "core/base/arena.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "core/base/sanitizer.h"
#include "core/base/size.h"

/* Under AddressSanitizer the gaps between pieces are poisoned, as if each came from malloc. */
enum { RED_ZONE = IS_SANITIZED ? 32 : 0 };

enum { LINE = 64, FIRST_BLOCK = 16 * 1024, LARGEST_SHARED_BLOCK = 1024 * 1024 };
#define HUGE_PAGE (2 * MIB)

struct ArenaBlock {
    ArenaBlock *below;
    size_t size, used; /* both count from the block's own address */
};

static void free_blocks(Arena *arena, ArenaBlock **list) {
    while (*list) {
        ArenaBlock *block = *list;
        *list = block->below;
        budget_return(arena->budget, block->size);
        free(block);
    }
}

/* Unlinks the smallest spare block of at least `size` bytes. */
static ArenaBlock *take_spare(Arena *arena, size_t size) {
    ArenaBlock **best = NULL;
    for (ArenaBlock **link = &arena->spare; *link; link = &(*link)->below)
        if ((*link)->size >= size && (!best || (*link)->size < (*best)->size))
            best = link;
    if (!best)
        return NULL;
    ArenaBlock *block = *best;
    *best = block->below;
    return block;
}

/* Faulting in 2 MiB at a time, where the system allows, is several times faster than by 4 KiB. */
static void prefer_huge_pages(char *start, size_t size) {
    size_t lead = -(uintptr_t)start % HUGE_PAGE;
    if (size >= lead + HUGE_PAGE)
        madvise(start + lead, (size - lead) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
}

static ArenaBlock *new_block(Arena *arena, size_t size) {
    free_blocks(arena, &arena->spare); /* none was large enough, and they count against us */
    size_t grown = arena->top ? size_min(2 * arena->top->size, LARGEST_SHARED_BLOCK) : FIRST_BLOCK;
    size = size_max(size, arena->top ? size_max(grown, arena->least_block) : grown);
    if (!budget_take(arena->budget, size, arena->error))
        return NULL;
    ArenaBlock *block = size < PTRDIFF_MAX ? malloc(size) : NULL;
    if (!block) {
        budget_return(arena->budget, size);
        error_no_memory(arena->error);
        return NULL;
    }
    prefer_huge_pages((char *)block, size);
    ASAN_POISON_MEMORY_REGION(block + 1, size - sizeof *block);
    block->size = size;
    return block;
}

static size_t aligned_offset(const ArenaBlock *block, size_t alignment) {
    size_t offset = block->used + RED_ZONE;
    return offset + (-((uintptr_t)block + offset) & (alignment - 1));
}

void *arena_alloc(Arena *arena, size_t count, size_t item_size) {
    if (arena->error->kind != ERROR_NONE)
        return NULL;
    size_t size = size_mul(count, item_size);
    size_t alignment = size >= LINE ? LINE : 16;
    ArenaBlock *block = arena->top;
    if (!block || size_add(aligned_offset(block, alignment), size) > block->size) {
        size_t needed = size_add(size, sizeof *block + RED_ZONE + LINE);
        if (!(block = take_spare(arena, needed)) && !(block = new_block(arena, needed)))
            return NULL;
        block->below = arena->top;
        block->used = sizeof *block;
        arena->top = block;
    }
    size_t offset = aligned_offset(block, alignment);
    block->used = offset + size;
    ASAN_UNPOISON_MEMORY_REGION((char *)block + offset, size);
    return (char *)block + offset;
}

void *arena_zeroed(Arena *arena, size_t count, size_t item_size) {
    void *memory = arena_alloc(arena, count, item_size);
    return memory ? memset(memory, 0, count * item_size) : NULL;
}

void *arena_copy(Arena *arena, const void *data, size_t size) {
    char *copy = arena_alloc(arena, size_add(size, 1), 1);
    if (!copy)
        return NULL;
    if (size > 0)
        memcpy(copy, data, size);
    copy[size] = '\0';
    return copy;
}

char *arena_printf(Arena *arena, const char *format, ...) {
    va_list args;
    va_start(args, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, args) + 1;
    va_end(args);
    char *text = arena_alloc(arena, size, 1);
    if (text) {
        va_start(args, format);
        vsnprintf(text, size, format, args);
        va_end(args);
    }
    return text;
}

ArenaMark arena_mark(const Arena *arena) {
    return (ArenaMark){arena->top, arena->top ? arena->top->used : 0};
}

void arena_release(Arena *arena, ArenaMark mark) {
    while (arena->top != mark.block) {
        ArenaBlock *block = arena->top;
        assert(block); /* the mark is of this arena, and no earlier one was released */
        ASAN_POISON_MEMORY_REGION(block + 1, block->used - sizeof *block);
        arena->top = block->below;
        block->below = arena->spare;
        arena->spare = block;
    }
    if (mark.block) {
        ASAN_POISON_MEMORY_REGION((char *)mark.block + mark.used, mark.block->used - mark.used);
        mark.block->used = mark.used;
    }
}

void arena_reserve(Arena *arena, size_t n_pieces, size_t n_bytes) {
    ArenaMark mark = arena_mark(arena);
    arena_alloc(arena, size_add(n_bytes, size_mul(n_pieces, RED_ZONE + 2 * LINE)), 1);
    arena_release(arena, mark); /* the block stays, as a spare */
}

void arena_free(Arena *arena) {
    free_blocks(arena, &arena->top);
    free_blocks(arena, &arena->spare);
}
