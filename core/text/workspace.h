/*
 * The working state of one call to encode or decode. Its memory is the run's scratch, so nothing is
 * freed by hand. A tokenizer's file is a program that nobody has checked: every loop over text
 * looks at the deadline through here, and every byte written is counted against an allowance.
 */
#pragma once

#include "core/base/run.h"
#include "core/base/size.h"

/* An array that grows. Start from zero. */
typedef struct {
    void *items;
    size_t count, capacity;
} List;

typedef struct {
    Run *run;
    size_t allowance; /* bytes that steps may still write */
    unsigned n_ticks;
    List spare[2]; /* counted in bytes: for whichever step or model is at work */
} Workspace;

/* For `size` bytes of input. */
Workspace workspace_start(Run *run, size_t size);

/* Call for every character or so. False once the run has failed. */
static inline bool workspace_continue(Workspace *ws) {
    return ++ws->n_ticks % 1024 ? run_ok(ws->run) : run_continue(ws->run);
}

/* Accounts for text about to be written, so that steps that feed each other cannot explode. */
bool workspace_spend(Workspace *ws, size_t size);

/* Makes room for `capacity` items and returns the first, or NULL. */
void *list_reserve(Workspace *ws, List *list, size_t capacity, size_t item_size);

/* Adds an item, not cleared, and returns it, or NULL. */
static inline void *list_add(Workspace *ws, List *list, size_t item_size) {
    if (list->count == list->capacity && !list_reserve(ws, list, list->count + 1, item_size))
        return NULL;
    return (char *)list->items + list->count++ * item_size;
}

/* Room for `count` items, or NULL. It is overwritten by the next use of the same slot. */
static inline void *workspace_borrow(Workspace *ws, size_t slot, size_t count, size_t item_size) {
    return list_reserve(ws, &ws->spare[slot], size_mul(count, item_size), 1);
}
