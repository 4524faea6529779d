#include "core/tasks/batched.h"

#include "core/ops/arrange.h"
#include "core/ops/batcher.h"

typedef struct {
    Run *run;
    Pass *pass;
    View result;
} Job;

/* The tokens that the pass reads, and any memory whose keys it may have to compute. */
static size_t count_rows(const Pass *pass) {
    size_t n_rows = 0;
    for (size_t stack = pass->first.stack; pass_needs(pass, (Site){.stack = stack}); stack++) {
        const Batch *batch = pass->batches[stack];
        n_rows += batch->layout.n_tokens + batch->layout.n_sequences * batch->n_memory;
    }
    return n_rows;
}

static View run_batched(Run *run, Pass *pass, FiberTask *task) {
    Job job = {run, pass};
    batcher_run(run, count_rows(pass), task, &job);
    return job.result;
}

static void forward(void *context) {
    Job *job = context;
    job->result = transformer_forward(job->run, job->pass);
}

View batched_forward(Run *run, Pass *pass) {
    return run_batched(run, pass, forward);
}

static void next_logits(void *context) {
    Job *job = context;
    Run *run = job->run;
    const Model *model = job->pass->model;
    const Layout *layout = &job->pass->batches[arch_last_stack(&model->arch)]->layout;
    View output = transformer_forward(run, job->pass);
    size_t *lasts = ARENA_NEW(&run->scratch, size_t, layout->n_sequences);
    for (size_t i = 0; lasts && i < layout->n_sequences; i++)
        lasts[i] = layout->sequences[i].first + layout->sequences[i].length - 1;
    output = op_gather(run, output, lasts, layout->n_sequences);
    job->result = transformer_logits(run, model, output, ALL_OUTPUTS);
}

View batched_next_logits(Run *run, Pass *pass) {
    return run_batched(run, pass, next_logits);
}
