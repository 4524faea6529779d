#include "core/ops/loss.h"

#include "core/kernels/kernels.h"
#include "core/ops/tape.h"

enum { COST_PER_VALUE = 20 };

typedef struct {
    View logits;
    const int32_t *labels;
    double smoothing;
    LabelScore *scores;
    View losses, d_logits; /* in the backward pass, `losses` holds their gradient */
} Job;

static void score_row(void *context, size_t i) {
    const Job *job = context;
    job->scores[i] = job->labels[i] < 0
                         ? (LabelScore){0}
                         : rank_score_label(view_row(job->logits, i), job->logits.n_cols,
                                            (size_t)job->labels[i], job->smoothing);
    *view_row(job->losses, i) = (float)job->scores[i].loss;
}

/* The probabilities, less the smoothed label. */
static void row_backward(void *context, size_t i) {
    const Job *job = context;
    int32_t label = job->labels[i];
    if (label < 0) {
        view_fill(view_rows(job->d_logits, i, 1), 0);
        return;
    }
    size_t n = job->logits.n_cols;
    const float *logits = view_row(job->logits, i);
    float *gradient = view_row(job->d_logits, i), weight = *view_row(job->losses, i);
    kernels.exp(logits, logits[label] - job->scores[i].log_probability, gradient, n);
    gradient[label] -= (float)(1 - job->smoothing);
    kernels.blend((Blend){weight, 0, (float)(-weight * job->smoothing / (double)n)}, gradient,
                  gradient, gradient, n);
}

static void cross_entropy_backward(Run *run, void *saved, View dy) {
    Job *job = saved;
    job->losses = dy;
    job->d_logits = tape_room(run, job->logits);
    op_each_row(run, job->d_logits.n_rows, job->logits.n_cols * COST_PER_VALUE, row_backward, job);
    tape_give(run, job->logits, job->d_logits);
}

View op_cross_entropy(Run *run, View logits, const int32_t *labels, double smoothing,
                      LabelScore *scores) {
    Job job = {logits, labels, smoothing, scores, op_result(run, logits.n_rows, 1)};
    op_each_row(run, logits.n_rows, logits.n_cols * COST_PER_VALUE, score_row, &job);
    return tape_record(run, job.losses, cross_entropy_backward, &job, sizeof job);
}
