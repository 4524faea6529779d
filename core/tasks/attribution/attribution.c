#include "core/tasks/attribution/attribution.h"

#include "core/base/size.h"
#include "core/tasks/head_results.h"
#include "core/tasks/pooling.h"

size_t attribution_least_memory(const Forward *forward) {
    size_t n_bytes = 0;
    for (size_t b = 0; b < forward->sides[0].batch.layout.n_sequences; b++)
        n_bytes = size_max(n_bytes, gradient_least_memory(forward, b));
    return n_bytes;
}

static const Batch *last_batch(const Forward *forward) {
    return &forward->sides[arch_last_stack(&forward->model->arch)].batch;
}

/* The real token at which a span head's output `id` is largest. */
static size_t best_token(const Batch *batch, const Sequence *sequence, View logits, size_t id) {
    size_t best = sequence->first;
    for (size_t token = best; token < sequence->first + sequence->length; token++)
        if (batch_is_real(batch, token) &&
            (!batch_is_real(batch, best) ||
             view_row(logits, token)[id] > view_row(logits, best)[id]))
            best = token;
    return best;
}

/* For each sequence, the row of `output` that the head reads. */
static size_t *choose_tokens(Run *run, const Forward *forward, View output, int32_t id) {
    const Arch *arch = &forward->model->arch;
    const Batch *batch = last_batch(forward);
    if (arch->head.kind == HEAD_SEQUENCE)
        return pooling_pick(run, arch, &forward->sides[0].batch, batch);
    Indices given = forward->attribution->position;
    Indices position = given.count ? given : (Indices){(const int64_t[]){-1}, 1};
    bool is_searched = arch->head.kind == HEAD_SPAN && !given.count;
    View logits =
        is_searched ? transformer_logits(run, forward->model, output, ALL_OUTPUTS) : (View){0};
    size_t *tokens = ARENA_NEW(&run->scratch, size_t, batch->layout.n_sequences);
    for (size_t b = 0; tokens && b < batch->layout.n_sequences; b++) {
        const Sequence *sequence = &batch->layout.sequences[b];
        tokens[b] = is_searched ? best_token(batch, sequence, logits, (size_t)id)
                                : sequence->first + positions_at(position, 0, sequence);
    }
    return tokens;
}

Attributed *attribution_aim(Run *run, const Forward *forward, View output) {
    const Layout *layout = &last_batch(forward)->layout;
    size_t n_rows = layout->n_sequences;
    int32_t id = forward->attribution->id;
    if (id == NO_ID && forward->model->arch.head.kind == HEAD_SPAN)
        id = 0;
    size_t *tokens = choose_tokens(run, forward, output, id);
    Prediction *best = ARENA_NEW(&run->scratch, Prediction, n_rows);
    size_t *lines = ARENA_NEW(&run->scratch, size_t, n_rows);
    for (size_t b = 0; lines && b < n_rows; b++)
        lines[b] = b;
    if (id == NO_ID)
        readout_run(run, forward->model,
                    readout_gather(run, &forward->model->arch, last_batch(forward), output, tokens),
                    &(Readout){lines, n_rows, .predictions = best, .top_k = 1});
    Attributed *rows = ARENA_NEW(&run->kept, Attributed, n_rows);
    for (size_t b = 0; rows && b < n_rows; b++)
        rows[b] =
            (Attributed){tokens[b] - layout->sequences[b].first, id == NO_ID ? best[b].id : id};
    return rows;
}

typedef struct {
    Run *run;
    const Forward *forward;
    Hooks edits; /* without the readers, which have seen the request's own pass */
} Job;

static void evaluate(void *context, PathPoint *points, size_t n_points) {
    const Job *job = context;
    gradient_at_points(job->run, job->forward, &job->edits, job->forward->attribution->baseline,
                       points, n_points);
}

static void multiply_gradients(Job *job, const Layout *layout, Attributed *rows, View shares) {
    Run *run = job->run;
    PathPoint *points = ARENA_NEW(&run->scratch, PathPoint, layout->n_sequences);
    double *slopes = ARENA_NEW(&run->scratch, double, layout->n_tokens);
    if (!slopes)
        return;
    for (size_t b = 0; b < layout->n_sequences; b++)
        points[b] = (PathPoint){b, rows[b].position, rows[b].id, 1,
                                .slopes = slopes + layout->sequences[b].first};
    evaluate(job, points, layout->n_sequences);
    for (size_t b = 0; b < layout->n_sequences; b++) {
        rows[b].outcome = (PathOutcome){points[b].logit, .end = PATH_SETTLED};
        for (size_t t = 0; t < layout->sequences[b].length; t++)
            view_row(shares, b)[t] = (float)points[b].slopes[t];
    }
}

static void integrate_gradients(Job *job, const Layout *layout, Attributed *rows, View shares) {
    const Attribution *wish = job->forward->attribution;
    for (size_t b = 0; b < layout->n_sequences; b++) {
        GradientPath path = {{b, rows[b].position, rows[b].id},
                             layout->sequences[b].length,
                             wish->max_steps,
                             wish->tolerance,
                             evaluate,
                             job};
        rows[b].outcome = path_integrate(job->run, &path, view_row(shares, b));
    }
}

void attribution_fill(Run *run, const Forward *forward, Attributed *rows, float *shares) {
    const Layout *layout = &forward->sides[0].batch.layout;
    ArenaMark mark = arena_mark(&run->scratch);
    Job job = {run, forward};
    edits_attach(run, &job.edits, &forward->model->arch, forward->edits, layout->n_sequences);
    bool is_integrated = forward->attribution->method == METHOD_INTEGRATED_GRADIENTS;
    if (run_ok(run))
        (is_integrated ? integrate_gradients : multiply_gradients)(
            &job, layout, rows, view_of(shares, layout->n_sequences, layout->longest));
    arena_release(&run->scratch, mark);
}
