#include "core/train/adam.h"

#include <math.h>

#include "core/base/size.h"

enum { PART = 4096, COST_PER_VALUE = 40 };

typedef struct {
    const Adam *adam;
    const Trainable *trainable;
    const Slice *slice;
    AdamStep step;
} Job;

static void update_part(void *context, size_t part) {
    const Job *job = context;
    size_t at = job->slice->first + part * PART;
    kernels.adam(&job->step, job->trainable->gradients + at, job->adam->means + at,
                 job->adam->squares + at, job->trainable->values + at,
                 size_min(PART, job->slice->count - part * PART));
}

double adam_step(Run *run, Adam *adam, Trainable *trainable, double rate) {
    double length =
        sqrt(kernels.dot(trainable->gradients, trainable->gradients, trainable->n_values));
    if (!isfinite(length)) {
        view_fill(view_of(trainable->gradients, 1, trainable->n_values), 0);
        return length;
    }
    double n_steps = (double)++adam->n_steps;
    double correction = sqrt(1 - pow(adam->beta2, n_steps));
    Job job = {.adam = adam, .trainable = trainable};
    job.step = (AdamStep){
        .scale = adam->clip_norm > 0 ? (float)fmin(1, adam->clip_norm / (length + 1e-6)) : 1,
        .mean_share = (float)(1 - adam->beta1),
        .square_share = (float)(1 - adam->beta2),
        .epsilon = (float)(adam->epsilon * correction),
        .rate = (float)(rate * correction / (1 - pow(adam->beta1, n_steps))),
    };
    for (size_t i = 0; i < trainable->n_slices; i++) {
        job.slice = &trainable->slices[i];
        job.step.kept = job.slice->param.matrix ? (float)(1 - rate * adam->weight_decay) : 1;
        op_each_row(run, size_div_up(job.slice->count, PART), (size_t)PART * COST_PER_VALUE,
                    update_part, &job);
    }
    trainable_publish(run, trainable, trainable->values);
    return length;
}
