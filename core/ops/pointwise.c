#include "core/ops/pointwise.h"

#include <string.h>

/* A value's cost, in op_parallel's multiply-adds. */
enum { LIGHT = 12, HEAVY = 40 };

typedef struct {
    View a, b, y;
    float factor;
    Activation activation;
    const size_t *rows;
} Job;

static View map_rows(Run *run, size_t n_rows, size_t cost, RowTask *task, Job job) {
    job.y = op_result(run, n_rows, job.a.n_cols);
    op_each_row(run, n_rows, job.a.n_cols * cost, task, &job);
    return job.y;
}

static void add_row(void *context, size_t i) {
    const Job *job = context;
    kernel_add(view_row(job->a, i), view_row(job->b, i), view_row(job->y, i), job->y.n_cols);
}

View op_add(Run *run, View a, View b) {
    return map_rows(run, a.n_rows, LIGHT, add_row, (Job){.a = a, .b = b});
}

static void multiply_row(void *context, size_t i) {
    const Job *job = context;
    kernel_multiply(view_row(job->a, i), view_row(job->b, i), view_row(job->y, i), job->y.n_cols);
}

View op_multiply(Run *run, View a, View b) {
    return map_rows(run, a.n_rows, LIGHT, multiply_row, (Job){.a = a, .b = b});
}

static void scale_row(void *context, size_t i) {
    const Job *job = context;
    kernel_scale(view_row(job->a, i), job->factor, view_row(job->y, i), job->y.n_cols);
}

View op_scale(Run *run, View x, float factor) {
    return map_rows(run, x.n_rows, LIGHT, scale_row, (Job){.a = x, .factor = factor});
}

static void activate_row(void *context, size_t i) {
    const Job *job = context;
    kernel_activate(job->activation, view_row(job->a, i), view_row(job->y, i), job->y.n_cols);
}

View op_activate(Run *run, View x, Activation activation) {
    return map_rows(run, x.n_rows, HEAVY, activate_row, (Job){.a = x, .activation = activation});
}

static void gather_row(void *context, size_t i) {
    const Job *job = context;
    memcpy(view_row(job->y, i), view_row(job->a, job->rows[i]), job->y.n_cols * sizeof(float));
}

View op_gather(Run *run, View x, const size_t *rows, size_t n_rows) {
    return map_rows(run, n_rows, LIGHT, gather_row, (Job){.a = x, .rows = rows});
}
