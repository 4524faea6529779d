#include "core/ops/norm.h"

#include "core/kernels/kernels.h"

enum { COST_PER_VALUE = 20 };

typedef struct {
    const Norm *norm;
    View x, y;
} Job;

static void norm_row(void *context, size_t i) {
    const Job *job = context;
    const Norm *norm = job->norm;
    const float *x = view_row(job->x, i);
    float *y = view_row(job->y, i);
    if (norm->kind == NORM_RMS)
        kernel_rms_norm(x, norm->weight, norm->eps, y, job->x.n_cols);
    else
        kernel_layer_norm(x, norm->weight, norm->bias, norm->eps, y, job->x.n_cols);
}

View op_norm(Run *run, const Norm *norm, View x) {
    Job job = {norm, x, op_result(run, x.n_rows, x.n_cols)};
    op_each_row(run, x.n_rows, x.n_cols * COST_PER_VALUE, norm_row, &job);
    return job.y;
}
