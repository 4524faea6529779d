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

bool budget_take_spare(Budget *budget, size_t n_bytes) {
    if (!budget)
        return true;
    size_t used = atomic_load(&budget->used);
    do {
        if (size_add(used, n_bytes) > budget->limit)
            return false;
    } while (!atomic_compare_exchange_weak(&budget->used, &used, used + n_bytes));
    return true;
}

/* `n_held` is what this taker holds already, to tell "too large" from "not now". */
static bool take(Budget *budget, size_t n_bytes, size_t n_held, Error *error) {
    if (!budget)
        return true;
    if (!budget->is_shared)
        n_held = budget->used;
    size_t n_wanted = size_add(n_held, n_bytes);
    const BudgetCache *cache = &budget->cache;
    bool may_evict = cache->give_way && n_wanted <= budget->limit;
    if (!budget_take_spare(budget, n_bytes) &&
        !(may_evict && cache->give_way(cache->context, n_bytes)))
        return refuse(budget, n_wanted, error);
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
