#include "core/ops/pointwise.h"

#include "core/ops/tape.h"

/* A value's cost, in op_parallel's multiply-adds. */
enum { LIGHT = 12, HEAVY = 40 };

typedef struct {
    View a, b, y;
    float factor;
    Activation activation;
    Dropout dropout;
} Job;

static View map_rows(Run *run, size_t n_rows, size_t cost, RowTask *task, Derivative *derivative,
                     Job job) {
    job.y = op_result(run, n_rows, job.a.n_cols);
    op_each_row(run, n_rows, job.a.n_cols * cost, task, &job);
    return tape_record(run, job.y, derivative, &job, sizeof job);
}

/* Runs a task that makes job.y a part of the gradient of x. */
static void pass_back(Run *run, View x, size_t cost, RowTask *task, Job job) {
    op_each_row(run, job.y.n_rows, job.y.n_cols * cost, task, &job);
    tape_give(run, x, job.y);
}

static void add_row(void *context, size_t i) {
    const Job *job = context;
    kernels.add(view_row(job->a, i), view_row(job->b, i), view_row(job->y, i), job->y.n_cols);
}

static void add_backward(Run *run, void *saved, View dy) {
    const Job *job = saved;
    View copy = tape_room(run, job->a);
    op_copy(run, view_rows(dy, 0, copy.n_rows), copy);
    tape_give(run, job->a, copy);
    tape_give(run, job->b, dy);
}

View op_add(Run *run, View a, View b) {
    return map_rows(run, a.n_rows, LIGHT, add_row, add_backward, (Job){.a = a, .b = b});
}

static void add_bias_backward(Run *run, void *saved, View dy) {
    const Job *job = saved;
    float *sum = tape_learned(run, job->b.data);
    for (size_t i = 0; sum && i < dy.n_rows; i++)
        kernels.add(view_row(dy, i), sum, sum, dy.n_cols);
    tape_give(run, job->a, dy);
}

View op_add_bias(Run *run, View x, float *bias) {
    View repeated = {bias, x.n_rows, x.n_cols, .stride = 0};
    return map_rows(run, x.n_rows, LIGHT, add_row, add_bias_backward, (Job){.a = x, .b = repeated});
}

static void multiply_row(void *context, size_t i) {
    const Job *job = context;
    kernels.multiply(view_row(job->a, i), view_row(job->b, i), view_row(job->y, i), job->y.n_cols);
}

static void multiply_backward(Run *run, void *saved, View dy) {
    const Job *job = saved;
    pass_back(run, job->a, LIGHT, multiply_row, (Job){dy, job->b, tape_room(run, job->a)});
    pass_back(run, job->b, LIGHT, multiply_row, (Job){dy, job->a, dy});
}

View op_multiply(Run *run, View a, View b) {
    return map_rows(run, a.n_rows, LIGHT, multiply_row, multiply_backward, (Job){.a = a, .b = b});
}

static void scale_row(void *context, size_t i) {
    const Job *job = context;
    kernels.scale(view_row(job->a, i), job->factor, view_row(job->y, i), job->y.n_cols);
}

static void scale_backward(Run *run, void *saved, View dy) {
    const Job *job = saved;
    pass_back(run, job->a, LIGHT, scale_row, (Job){.a = dy, .y = dy, .factor = job->factor});
}

View op_scale(Run *run, View x, float factor) {
    return map_rows(run, x.n_rows, LIGHT, scale_row, scale_backward,
                    (Job){.a = x, .factor = factor});
}

static void activate_row(void *context, size_t i) {
    const Job *job = context;
    kernels.activate(job->activation, view_row(job->a, i), view_row(job->y, i), job->y.n_cols);
}

static void slope_row(void *context, size_t i) {
    const Job *job = context;
    kernels.slope(job->activation, view_row(job->a, i), view_row(job->y, i), job->y.n_cols);
}

static void activate_backward(Run *run, void *saved, View dy) {
    const Job *job = saved;
    pass_back(run, job->a, HEAVY, slope_row,
              (Job){.a = job->a, .y = dy, .activation = job->activation});
}

View op_activate(Run *run, View x, Activation activation) {
    return map_rows(run, x.n_rows, HEAVY, activate_row, activate_backward,
                    (Job){.a = x, .activation = activation});
}

void soft_cap(const float *x, float cap, float *y, size_t n) {
    kernels.scale(x, 1 / cap, y, n);
    kernels.activate(ACTIVATION_TANH, y, y, n);
    kernels.scale(y, cap, y, n);
}

static void soft_cap_row(void *context, size_t i) {
    const Job *job = context;
    soft_cap(view_row(job->a, i), job->factor, view_row(job->y, i), job->y.n_cols);
}

/* Its slope is that of tanh at x / cap. */
static void soft_cap_backward(Run *run, void *saved, View dy) {
    const Job *job = saved;
    View scaled = op_scale(run, tape_detach(job->a), 1 / job->factor);
    pass_back(run, job->a, HEAVY, slope_row,
              (Job){.a = scaled, .y = dy, .activation = ACTIVATION_TANH});
}

View op_soft_cap(Run *run, View x, float cap) {
    return map_rows(run, x.n_rows, HEAVY, soft_cap_row, soft_cap_backward,
                    (Job){.a = x, .factor = cap});
}

/* SplitMix64, twice, so that neighbouring seeds and keys lead far apart. */
Dropout dropout_at(Dropout dropout, uint64_t key) {
    for (int round = 0; round < 2; round++) {
        uint64_t z = dropout.seed + (round ? key : 1) * 0x9E3779B97F4A7C15;
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
        z = (z ^ z >> 27) * 0x94D049BB133111EB;
        dropout.seed = z ^ z >> 31;
    }
    return dropout;
}

static void dropout_row(void *context, size_t i) {
    const Job *job = context;
    Dropout own = dropout_at(job->dropout, job->dropout.first_row + i);
    kernels.dropout(view_row(job->a, i), own.rate, (uint32_t)own.seed, view_row(job->y, i),
                    job->y.n_cols);
}

static void dropout_backward(Run *run, void *saved, View dy) {
    const Job *job = saved;
    pass_back(run, job->a, LIGHT, dropout_row, (Job){.a = dy, .y = dy, .dropout = job->dropout});
}

View op_dropout(Run *run, View x, Dropout dropout) {
    if (dropout.rate == 0)
        return x;
    return map_rows(run, x.n_rows, LIGHT, dropout_row, dropout_backward,
                    (Job){.a = x, .dropout = dropout});
}
