/* The working state of one call to encode or decode. Its memory is the run's scratch. */
#pragma once

#include "core/base/run.h"
#include "core/base/size.h"

/* An array that grows. Start from zero. */
typedef struct {
    void *items;
    size_t count, capacity;
} WorkList;

typedef struct Matcher Matcher;

typedef struct {
    Run *run;
    size_t allowance; /* bytes that steps may still write */
    unsigned n_ticks;
    Matcher *matcher;  /* made at the first regular expression */
    WorkList spare[2]; /* counted in bytes: for whichever step or model is at work */
} Work;

/* For `size` bytes of input. */
Work work_start(Run *run, size_t size);

/* Call for every character or so. False once the run has failed. */
static inline bool work_continue(Work *work) {
    return ++work->n_ticks % 1024 ? run_ok(work->run) : run_continue(work->run);
}

/* Accounts for text about to be written, so that steps that feed each other cannot explode. */
bool work_spend(Work *work, size_t size);

/* Makes room for `capacity` items and returns the first, or NULL. */
void *list_reserve(Work *work, WorkList *list, size_t capacity, size_t item_size);

/* Adds an item, not cleared, and returns it, or NULL. */
static inline void *list_add(Work *work, WorkList *list, size_t item_size) {
    if (list->count == list->capacity && !list_reserve(work, list, list->count + 1, item_size))
        return NULL;
    return (char *)list->items + list->count++ * item_size;
}

/* Room for `count` items, or NULL. It is overwritten by the next use of the same slot. */
static inline void *work_borrow(Work *work, size_t slot, size_t count, size_t item_size) {
    return list_reserve(work, &work->spare[slot], size_mul(count, item_size), 1);
}
