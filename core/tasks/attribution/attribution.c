#include "core/tasks/attribution/attribution.h"

typedef struct {
    Run *run;
    Explained explained;
} Job;

static void evaluate(void *context, PathPoint *points, size_t n_points) {
    const Job *job = context;
    gradient_at_points(job->run, &job->explained, points, n_points);
}

static void multiply_gradients(Job *job, const Layout *layout, View shares) {
    Run *run = job->run;
    PathPoint *points = ARENA_NEW(&run->scratch, PathPoint, layout->n_sequences);
    double *slopes = ARENA_NEW(&run->scratch, double, layout->n_tokens);
    if (!slopes)
        return;
    for (size_t b = 0; b < layout->n_sequences; b++)
        points[b] = (PathPoint){b, 1, .slopes = slopes + layout->sequences[b].first};
    evaluate(job, points, layout->n_sequences);
    for (size_t b = 0; b < layout->n_sequences; b++)
        for (size_t t = 0; t < layout->sequences[b].length; t++)
            view_row(shares, b)[t] = (float)points[b].slopes[t];
}

static PathOutcome *integrate_gradients(Job *job, const Layout *layout, View shares) {
    const Attribution *wish = job->explained.forward->attribution;
    PathOutcome *outcomes = ARENA_NEW(&job->run->kept, PathOutcome, layout->n_sequences);
    for (size_t b = 0; outcomes && b < layout->n_sequences; b++) {
        GradientPath path = {
            b, layout->sequences[b].length, wish->max_steps, wish->tolerance, evaluate, job};
        outcomes[b] = path_integrate(job->run, &path, view_row(shares, b));
    }
    return outcomes;
}

PathOutcome *attribution_fill(Run *run, const Forward *forward, Edits replayed, const Aim *aims,
                              float *shares) {
    const Layout *layout = &forward->sides[0].batch.layout;
    Hooks edits = {0}; /* without the readers, which have seen the request's own pass */
    edits_attach(run, &edits, &forward->model->arch, replayed, layout->n_sequences);
    Job job = {run, {forward, aims, &edits, forward->attribution->baseline}};
    View rows = view_of(shares, layout->n_sequences, layout->longest);
    if (forward->attribution->method == METHOD_INTEGRATED_GRADIENTS)
        return integrate_gradients(&job, layout, rows);
    multiply_gradients(&job, layout, rows);
    return NULL;
}
