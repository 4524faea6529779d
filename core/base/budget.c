#include "core/base/budget.h"

#include "core/base/size.h"

static bool refuse(const Budget *budget, size_t n_wanted, Error *error) {
    if (budget->is_shared && n_wanted <= budget->limit)
        return error_set(error, ERROR_BUSY, "memory_busy", NULL,
                         "Other requests hold the server's %zu MiB of working memory. Try again "
                         "shortly.",
                         budget->limit / MIB);
    return error_set(error, ERROR_LIMIT, "memory_limit", NULL,
                     "This request needs at least %.1f MiB of memory, and the limit is %.1f MiB "
                     "(%s). Send fewer or shorter rows, or ask for less with `select`.",
                     (double)n_wanted / (double)MIB, (double)budget->limit / (double)MIB,
                     budget->is_shared ? "--memory-budget" : "--max-memory");
}

/* `n_held` is what this taker holds already, to tell "too large" from "not now". */
static bool take(Budget *budget, size_t n_bytes, size_t n_held, Error *error) {
    if (!budget)
        return true;
    size_t used = atomic_load(&budget->used);
    do {
        if (!budget->is_shared)
            n_held = used;
        if (size_add(used, n_bytes) > budget->limit)
            return refuse(budget, size_add(n_held, n_bytes), error);
    } while (!atomic_compare_exchange_weak(&budget->used, &used, used + n_bytes));
    if (take(budget->parent, n_bytes, n_held, error))
        return true;
    atomic_fetch_sub(&budget->used, n_bytes);
    return false;
}

bool budget_take(Budget *budget, size_t n_bytes, Error *error) {
    return take(budget, n_bytes, 0, error);
}

void budget_return(Budget *budget, size_t n_bytes) {
    for (; budget; budget = budget->parent)
        atomic_fetch_sub(&budget->used, n_bytes);
}
