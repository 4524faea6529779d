#include "core/ops/clusters.h"

#include <math.h>

#include "core/kernels/kernels.h"
#include "core/ops/tape.h"

enum { COST_PER_VALUE = 60 };

typedef struct {
    ClusterLogits logits, gradients; /* a constant's gradient is empty */
    View y, dy;
} Job;

/* The log of the sum that the first cluster's tokens and the gates are divided by. */
static float first_log_total(const ClusterLogits *logits, size_t row) {
    float parts[MOST_CLUSTERS];
    parts[0] = kernels.log_sum_exp(view_row(logits->tokens[0], row), logits->tokens[0].n_cols);
    for (size_t c = 1; c < logits->n_clusters; c++)
        parts[c] = view_row(logits->gates, row)[c - 1];
    return kernels.log_sum_exp(parts, logits->n_clusters);
}

static void normalise_row(void *context, size_t row) {
    const Job *job = context;
    const ClusterLogits *logits = &job->logits;
    float log_total = first_log_total(logits, row), *y = view_row(job->y, row);
    for (size_t c = 0; c < logits->n_clusters; y += logits->tokens[c++].n_cols) {
        const float *x = view_row(logits->tokens[c], row);
        size_t n = logits->tokens[c].n_cols;
        float within = c > 0 ? view_row(logits->gates, row)[c - 1] - kernels.log_sum_exp(x, n) : 0;
        kernels.blend((Blend){1, 0, within - log_total}, x, x, y, n);
    }
}

static void row_backward(void *context, size_t row) {
    const Job *job = context;
    const ClusterLogits *logits = &job->logits, *gradients = &job->gradients;
    const float *dy = view_row(job->dy, row);
    float log_total = first_log_total(logits, row), sum = (float)kernels.sum(dy, job->dy.n_cols);
    for (size_t c = 0; c < logits->n_clusters; dy += logits->tokens[c++].n_cols) {
        const float *x = view_row(logits->tokens[c], row);
        size_t n = logits->tokens[c].n_cols;
        float own_sum = c > 0 ? (float)kernels.sum(dy, n) : sum;
        float own_log_total = c > 0 ? kernels.log_sum_exp(x, n) : log_total;
        for (size_t j = 0; gradients->tokens[c].data && j < n; j++)
            view_row(gradients->tokens[c], row)[j] += dy[j] - own_sum * expf(x[j] - own_log_total);
        if (c > 0 && gradients->gates.data)
            view_row(gradients->gates, row)[c - 1] +=
                own_sum - sum * expf(view_row(logits->gates, row)[c - 1] - log_total);
    }
}

static void backward(Run *run, void *saved, View dy) {
    Job job = {*(const ClusterLogits *)saved, .dy = dy};
    for (size_t c = 0; c < job.logits.n_clusters; c++)
        job.gradients.tokens[c] = tape_gradient(run, job.logits.tokens[c]);
    job.gradients.gates = tape_gradient(run, job.logits.gates);
    op_each_row(run, dy.n_rows, dy.n_cols * 4 * COST_PER_VALUE, row_backward, &job);
}

View op_cluster_log_softmax(Run *run, const ClusterLogits *logits) {
    size_t n_tokens = 0;
    for (size_t c = 0; c < logits->n_clusters; c++)
        n_tokens += logits->tokens[c].n_cols;
    Job job = {*logits, .y = op_result(run, logits->tokens[0].n_rows, n_tokens)};
    op_each_row(run, job.y.n_rows, n_tokens * COST_PER_VALUE, normalise_row, &job);
    return tape_record(run, job.y, backward, logits, sizeof *logits);
}
