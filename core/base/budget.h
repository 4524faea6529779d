/*
 * An allowance of bytes, safe across threads. A request's budget draws on the process's, which
 * tells two refusals apart: a request that is too large, and one that must wait for others to end.
 */
#pragma once

#include <stdatomic.h>
#include <stddef.h>

#include "core/base/error.h"

/* A cache that lives on what a budget has to spare, and gives it back before anyone is refused. */
typedef struct {
    /* Frees entries until budget_take_spare of `n_bytes` succeeds. False if it never does. */
    bool (*give_way)(void *context, size_t n_bytes);
    void *context;
} BudgetCache;

typedef struct Budget {
    size_t limit;
    struct Budget *parent; /* or NULL */
    bool is_shared;        /* others hold parts of it, so waiting may help */
    atomic_size_t used;
    BudgetCache cache; /* or zeros */
} Budget;

/*
 * Takes `n_bytes` from the budget and its ancestors, or from none. Fails with ERROR_BUSY when a
 * shared budget is taken up by others, else with ERROR_LIMIT. A NULL budget is unlimited.
 */
bool budget_take(Budget *budget, size_t n_bytes, Error *error);
void budget_return(Budget *budget, size_t n_bytes);

/* Takes them only if they are free already, and from this budget alone. */
bool budget_take_spare(Budget *budget, size_t n_bytes);
