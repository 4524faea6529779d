#include "core/ops/norm.h"

#include <math.h>

#include "core/base/size.h"
#include "core/kernels/kernels.h"
#include "core/ops/arrange.h"
#include "core/ops/tape.h"

enum { COST_PER_VALUE = 20 };

typedef struct {
    Norm norm;
    View x, y;
} Job;

static void norm_row(void *context, size_t i) {
    const Job *job = context;
    const Norm *norm = &job->norm;
    const float *x = view_row(job->x, i);
    float *y = view_row(job->y, i);
    if (norm->kind == NORM_RMS)
        kernels.rms_norm(x, norm->weight, norm->eps, y, job->x.n_cols);
    else
        kernels.layer_norm(x, norm->weight, norm->bias, norm->eps, y, job->x.n_cols);
}

/* Each group of rows sums the parameters' gradients by itself, so threads change no bit. */
enum { GROUP_ROWS = 64 };
enum { SUM_FOR_WEIGHT, SUM_FOR_BIAS, NORMALIZED, PRODUCT, N_LINES };

typedef struct {
    const Job *forward;
    View dy;    /* becomes dx */
    View lines; /* N_LINES for each group */
} Backward;

/* With u the normalised row and g = weight * dy: dx = (g - mean(g) - u mean(g u)) / deviation. */
static void row_backward(const Norm *norm, const float *x, float *dy, View lines) {
    size_t n = lines.n_cols;
    double share = 1 / (double)n, centring = norm->kind == NORM_LAYER ? share : 0;
    float *u = view_row(lines, NORMALIZED), *product = view_row(lines, PRODUCT);
    kernels.blend((Blend){1, 0, (float)(-kernels.sum(x, n) * centring)}, x, x, u, n);
    double factor = 1 / sqrt(kernels.dot(u, u, n) * share + norm->eps);
    kernels.scale(u, (float)factor, u, n);

    kernels.multiply(dy, u, product, n);
    kernels.add(product, view_row(lines, SUM_FOR_WEIGHT), view_row(lines, SUM_FOR_WEIGHT), n);
    kernels.add(dy, view_row(lines, SUM_FOR_BIAS), view_row(lines, SUM_FOR_BIAS), n);
    if (norm->weight)
        kernels.multiply(dy, norm->weight, dy, n);
    Blend blend = {(float)factor, (float)(-factor * kernels.dot(dy, u, n) * share),
                   (float)(-factor * kernels.sum(dy, n) * centring)};
    kernels.blend(blend, dy, u, dy, n);
}

static void group_backward(void *context, size_t group, size_t worker) {
    (void)worker;
    const Backward *job = context;
    View lines = view_rows(job->lines, group * N_LINES, N_LINES);
    view_fill(view_rows(lines, 0, NORMALIZED), 0);
    for (size_t i = group * GROUP_ROWS; i < size_min(job->dy.n_rows, (group + 1) * GROUP_ROWS); i++)
        row_backward(&job->forward->norm, view_row(job->forward->x, i), view_row(job->dy, i),
                     lines);
}

static void collect(View lines, size_t which, float *gradient) {
    for (size_t row = which; gradient && row < lines.n_rows; row += N_LINES)
        kernels.add(view_row(lines, row), gradient, gradient, lines.n_cols);
}

static void norm_backward(Run *run, void *saved, View dy) {
    const Job *forward = saved;
    size_t n_groups = size_div_up(dy.n_rows, GROUP_ROWS);
    Backward job = {forward, dy, op_result(run, n_groups * N_LINES, dy.n_cols)};
    op_parallel(run, n_groups, dy.n_cols * GROUP_ROWS * 3 * COST_PER_VALUE, group_backward, &job);
    if (!run_ok(run))
        return;
    collect(job.lines, SUM_FOR_WEIGHT, tape_learned(run, forward->norm.weight));
    collect(job.lines, SUM_FOR_BIAS, tape_learned(run, forward->norm.bias));
    tape_give(run, forward->x, dy);
}

View op_norm(Run *run, const Norm *norm, View x) {
    if (norm->kind == NORM_NONE)
        return x;
    Job job = {*norm, x, op_result(run, x.n_rows, x.n_cols)};
    op_each_row(run, x.n_rows, x.n_cols * COST_PER_VALUE, norm_row, &job);
    return tape_record(run, job.y, norm_backward, &job, sizeof job);
}

View op_norm_groups(Run *run, const Norm *norm, View x, size_t width) {
    return op_reshape(run, op_norm(run, norm, op_reshape(run, x, width)), x.n_cols);
}
