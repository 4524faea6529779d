#include "core/ops/mean.h"

#include "core/kernels/kernels.h"
#include "core/ops/tape.h"

enum { COST_PER_VALUE = 12 };

typedef struct {
    View tokens, means; /* values, or in the backward pass their gradients */
    Layout layout;
    const bool *is_padding;
    bool is_backward;
} Job;

/* Adds each real token's share to its mean, or the mean's share to each real token. */
static void share_out(void *context, size_t b) {
    const Job *job = context;
    size_t first = job->layout.sequences[b].first, end = first + job->layout.sequences[b].length;
    float n_real = 0, *mean = view_row(job->means, b);
    for (size_t i = first; i < end; i++)
        n_real += job->is_padding && job->is_padding[i] ? 0 : 1;
    for (size_t i = first; i < end; i++) {
        float *token = view_row(job->tokens, i), *sum = job->is_backward ? token : mean;
        if (!job->is_padding || !job->is_padding[i])
            kernels.blend((Blend){1, 1 / n_real}, sum, job->is_backward ? mean : token, sum,
                          job->means.n_cols);
    }
}

static void run_job(Run *run, Job job) {
    op_each_row(run, job.layout.n_sequences, job.layout.longest * job.means.n_cols * COST_PER_VALUE,
                share_out, &job);
}

static void mean_backward(Run *run, void *saved, View dy) {
    const Job *forward = saved;
    View dx = tape_gradient(run, forward->tokens);
    if (dx.data)
        run_job(run, (Job){dx, dy, forward->layout, forward->is_padding, .is_backward = true});
}

View op_mean(Run *run, View x, const Layout *layout, const bool *is_padding) {
    Job job = {x, op_result(run, layout->n_sequences, x.n_cols), *layout, is_padding};
    op_clear(run, job.means);
    run_job(run, job);
    return tape_record(run, job.means, mean_backward, &job, sizeof job);
}
