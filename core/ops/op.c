#include "core/ops/op.h"

#include <string.h>

#include "core/base/size.h"
#include "core/kernels/kernels.h"

/* In multiply-adds at full speed, of which a core does some 40,000 a microsecond. */
enum { WORTH_SHARING = 400 * 1000, ROW_TASK = 200 * 1000, ROUND_PER_THREAD = 200 * 1000 * 1000 };

/* Moving or adding a float through the cache takes about as long as this many multiply-adds. */
enum { COPY_COST = 8, ADD_COST = 12 };

View op_result(Run *run, size_t n_rows, size_t n_cols) {
    float *data = arena_alloc(&run->scratch, size_mul(n_rows, n_cols), sizeof *data);
    return data ? view_of(data, n_rows, n_cols) : (View){0};
}

static void copy_row(void *context, size_t row) {
    const View *views = context;
    memcpy(view_row(views[1], row), view_row(views[0], row), views[0].n_cols * sizeof(float));
}

void op_copy(Run *run, View from, View to) {
    op_each_row(run, from.n_rows, from.n_cols * COPY_COST, copy_row, (View[]){from, to});
}

static void add_row(void *context, size_t row) {
    const View *views = context;
    float *sum = view_row(views[1], row);
    kernels.add(view_row(views[0], row), sum, sum, views[1].n_cols);
}

void op_add_to(Run *run, View part, View sum) {
    op_each_row(run, sum.n_rows, sum.n_cols * ADD_COST, add_row, (View[]){part, sum});
}

static void clear_row(void *context, size_t row) {
    const View *x = context;
    memset(view_row(*x, row), 0, x->n_cols * sizeof(float));
}

void op_clear(Run *run, View x) {
    op_each_row(run, x.n_rows, x.n_cols * COPY_COST, clear_row, &x);
}

View op_carry(Run *run, ArenaMark mark, View result, View home) {
    if (run->tape)
        return result;
    op_copy(run, result, home);
    arena_release(&run->scratch, mark);
    return run_ok(run) ? home : (View){0};
}

typedef struct {
    PoolTask *task;
    void *context;
    size_t first;
} Round;

static void run_in_round(void *context, size_t task, size_t worker) {
    const Round *round = context;
    round->task(round->context, round->first + task, worker);
}

void op_parallel(Run *run, size_t n_tasks, size_t cost, PoolTask *task, void *context) {
    Pool *pool = size_mul(n_tasks, cost) >= WORTH_SHARING ? run->options.pool : NULL;
    size_t n_per_round = pool_width(pool) * size_max(2, ROUND_PER_THREAD / size_max(cost, 1));
    Round round = {task, context, 0};
    for (; round.first < n_tasks && run_continue(run); round.first += n_per_round)
        pool_for(pool, size_min(n_per_round, n_tasks - round.first), run_in_round, &round);
}

typedef struct {
    RowTask *task;
    void *context;
    size_t n_rows, n_per_task;
} RowJob;

static void run_rows(void *context, size_t task, size_t worker) {
    (void)worker;
    const RowJob *job = context;
    size_t end = size_min(job->n_rows, (task + 1) * job->n_per_task);
    for (size_t row = task * job->n_per_task; row < end; row++)
        job->task(job->context, row);
}

void op_each_row(Run *run, size_t n_rows, size_t cost, RowTask *task, void *context) {
    RowJob job = {task, context, n_rows, size_div_up(ROW_TASK, size_max(cost, 1))};
    op_parallel(run, size_div_up(n_rows, job.n_per_task), size_mul(job.n_per_task, cost), run_rows,
                &job);
}
