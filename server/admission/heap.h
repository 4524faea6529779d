/*
 * Keeps the last request's memory warm for the next, and gives the rest back.
 *
 * Left alone, glibc maps each large buffer afresh, at a page fault for every 4 KiB, and gives each
 * connection's thread an arena of its own that hoards what it has freed.
 */
#pragma once

#include <stddef.h>

typedef struct {
    size_t n_settled; /* private bytes that no trim can release */
    size_t n_warm;    /* how many more may stay while nothing uses them */
} Heap;

/* Call before other threads allocate. */
void heap_limit_arenas(size_t n_threads);

/* Call once the models are loaded. Releases what loading left behind. */
Heap heap_settle(void);

/* Call once or twice a second, with the bytes that requests hold. */
void heap_tend(Heap *heap, size_t n_in_use);

/* The process's resident bytes, mapped files included; 0 if the system won't say. */
size_t heap_resident(void);
