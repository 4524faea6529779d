/*
 * An allowance of bytes, safe across threads. A request's budget draws on the process's, which
 * tells two refusals apart: a request that is too large, and one that must wait for others to end.
 */
#pragma once

#include <stdatomic.h>
#include <stddef.h>

#include "core/base/error.h"

typedef struct Budget {
    size_t limit;
    struct Budget *parent; /* or NULL */
    bool is_shared;        /* others hold parts of it, so waiting may help */
    atomic_size_t used;
} Budget;

/*
 * Takes `n_bytes` from the budget and its ancestors, or from none. Fails with ERROR_BUSY when a
 * shared budget is taken up by others, else with ERROR_LIMIT. A NULL budget is unlimited.
 */
bool budget_take(Budget *budget, size_t n_bytes, Error *error);
void budget_return(Budget *budget, size_t n_bytes);
