#include "core/ops/lockstep.h"

#include "core/base/clock.h"

typedef struct Product {
    const Linear *linear;
    View x; /* (M, n_in) */
    View y; /* (M, n_out), or empty */
} Product;

View lockstep_multiply(Run *run, const Linear *linear, View x) {
    Product product = {linear, x};
    if (run->fiber && run_ok(run))
        fiber_yield(run->fiber, &product);
    return product.y;
}

/* The fiber also yields, with no product, if run_continue finds that its turn has ended. */
static void resume(void *context, size_t index, size_t worker) {
    (void)worker;
    Lane *lane = ((Lane *const *)context)[index];
    Run *run = lane->run;
    run->turn_ends = clock_now() + lane->seconds;
    run->fiber = lane->fiber;
    lane->product = fiber_resume(lane->fiber);
    run->fiber = NULL;
    lane->seconds = run->turn_ends - clock_now();
    run->turn_ends = 0;
}

static bool waits_for(const Lane *lane, const Linear *linear) {
    return lane->product && lane->product->linear == linear && !lane->product->y.data;
}

/* For the first lane, and the others that stand at the same weights. */
static void multiply_together(Run *shared, Lane *const *lanes, size_t n_lanes) {
    const Product *first = lanes[0]->product;
    size_t n_rows = 0;
    for (size_t i = 0; i < n_lanes; i++)
        n_rows += waits_for(lanes[i], first->linear) ? lanes[i]->product->x.n_rows : 0;
    if (n_rows <= first->x.n_rows)
        return;

    View x = op_result(shared, n_rows, first->x.n_cols);
    for (size_t i = 0, at = 0; i < n_lanes; i++)
        if (waits_for(lanes[i], first->linear)) {
            View own = lanes[i]->product->x;
            op_copy(shared, own, view_rows(x, at, own.n_rows));
            at += own.n_rows;
        }
    View y = op_linear(shared, first->linear, x);
    for (size_t i = 0, at = 0; i < n_lanes && run_ok(shared); i++)
        if (waits_for(lanes[i], first->linear)) {
            Product *product = lanes[i]->product;
            product->y = view_rows(y, at, product->x.n_rows);
            at += product->x.n_rows;
        }
}

void lockstep_advance(Run *shared, Lane *const *lanes, size_t n_lanes) {
    shared->error.kind = ERROR_NONE; /* with no room to stack rows, each lane multiplied its own */
    run_continue(shared);
    pool_for(shared->options.pool, n_lanes, resume, (void *)lanes);
    arena_release(&shared->scratch, (ArenaMark){0});
    for (size_t i = 0; i < n_lanes; i++)
        if (lanes[i]->product)
            multiply_together(shared, lanes + i, n_lanes - i);
}
