#include "core/tasks/attribution/gradient.h"

#include <math.h>

#include "core/base/size.h"
#include "core/model/tables.h"
#include "core/ops/tape.h"
#include "core/tasks/circuits/excerpt.h"

/* Enough that transposing the weights for the backward pass, once a pass, is not what takes the
 * time.
 */
enum { PASS_TOKENS = 384 };

/* The points that share a pass. */
typedef struct {
    Run *run;
    const Explained *explained;
    PathPoint *points;
    size_t n_points;
} Group;

/*
 * Puts vectors from the path, whose gradient is kept, in place of the batch's ids. Returns how far
 * each is from the baseline.
 */
static View watch_vectors(const Group *group, Batch *batch) {
    Run *run = group->run;
    const Model *model = group->explained->forward->model;
    int32_t baseline = group->explained->baseline;
    const Layout *layout = &batch->layout;
    View x =
        batch->ids ? token_vectors(run, model, 0, batch->ids, layout->n_tokens) : batch->embeddings;
    View travelled = op_result(run, x.n_rows, x.n_cols);
    const float *start = baseline == NO_ID ? ARENA_NEW(&run->scratch, float, x.n_cols)
                                           : token_vectors(run, model, 0, &baseline, 1).data;
    for (size_t i = 0; i < group->n_points && run_ok(run); i++) {
        const Sequence *sequence = &layout->sequences[i];
        float scale = (float)group->points[i].scale;
        for (size_t token = sequence->first; token < sequence->first + sequence->length; token++) {
            float *vector = view_row(x, token);
            kernels.blend((Blend){scale, -scale}, vector, start, view_row(travelled, token),
                          x.n_cols);
            kernels.blend((Blend){scale, 1 - scale}, vector, start, vector, x.n_cols);
        }
    }
    batch->ids = NULL;
    batch->embeddings = tape_watch(run, x);
    return travelled;
}

/*
 * Near zero a gradient grows as 1 / scale, to 1e31 in T5. Starting the backward pass from this
 * value instead of 1 keeps it in the middle of float32's range all the way.
 */
static double seed_of(const PathPoint *point) {
    return sqrt(point->scale);
}

/* In double, since the products of a tiny vector would vanish in float32. */
static double dot(const float *a, const float *b, size_t n) {
    double sum = 0;
    for (size_t j = 0; j < n; j++)
        sum += (double)a[j] * b[j];
    return sum;
}

/* Writes each point's score, and starts the backward pass from it. */
static void read_scores(const Group *group, const Batch *last, View output) {
    Run *run = group->run;
    float *seeds = op_result(run, 1, group->n_points).data;
    float *scores = op_result(run, 1, group->n_points).data;
    if (!scores)
        return;
    for (size_t i = 0; i < group->n_points; i++)
        seeds[i] = (float)seed_of(&group->points[i]);
    score_read(run, group->explained->forward, group->explained->aims,
               (Scored){last, output, seeds}, scores);
    for (size_t i = 0; i < group->n_points && run_ok(run); i++)
        group->points[i].logit = scores[i];
}

static void differentiate(const Group *group, const Batch *first, View travelled) {
    Run *run = group->run;
    tape_backward(run, (TapeMark){0});
    View dx = tape_gradient(run, first->embeddings);
    for (size_t i = 0; i < group->n_points && run_ok(run); i++) {
        const PathPoint *point = &group->points[i];
        const Sequence *sequence = &first->layout.sequences[i];
        for (size_t t = 0, token = sequence->first; t < sequence->length; t++, token++) {
            double product = dot(view_row(travelled, token), view_row(dx, token), dx.n_cols);
            point->slopes[t] = point->scale > 0 ? product / seed_of(point) : 0;
            if (!isfinite(point->slopes[t] + point->logit))
                results_refuse_overflow(run, WANT_NAMES[WANT_ATTRIBUTION]);
        }
    }
}

static void run_group(const Group *group) {
    Run *run = group->run;
    const Forward *forward = group->explained->forward;
    Tape tape;
    tape_start(run, &tape, NULL, 0);
    Excerpt *rows = ARENA_NEW(&run->scratch, Excerpt, group->n_points);
    for (size_t i = 0; rows && i < group->n_points; i++)
        rows[i].row = group->points[i].row;
    Batch batches[2] = {0};
    Pass pass = excerpts_pass(run, forward, group->explained->hooks,
                              (Excerpts){rows, rows ? group->n_points : 0}, batches);
    if (run_ok(run)) {
        View travelled = watch_vectors(group, &batches[0]);
        View output = transformer_forward(run, &pass);
        read_scores(group, &batches[arch_last_stack(&forward->model->arch)], output);
        differentiate(group, &batches[0], travelled);
    }
    tape_finish(run);
}

static size_t row_length(const Forward *forward, size_t stack, size_t row) {
    return forward->sides[stack].batch.layout.sequences[row].length;
}

/*
 * A tape keeps every step's result, but computes attention's weights again, and reversible layers
 * one by one.
 */
size_t gradient_least_memory(const Forward *forward, size_t row) {
    const Arch *arch = &forward->model->arch;
    size_t n_values = 0;
    for (size_t stack = 0; stack < arch_n_stacks(arch); stack++) {
        const LayerSpec *layer = arch_layer(arch, stack, 0);
        size_t queries = 2 * (arch->d_model + layer->n_heads * layer->d_head);
        size_t keys = 2 * layer->n_key_heads * layer->d_head;
        size_t own = queries + keys + 2 * arch->d_model + (layer->is_gated ? 4 : 2) * layer->d_ff;
        size_t each = size_mul(row_length(forward, stack, row), own + (stack ? queries : 0));
        each = size_add(each, stack ? size_mul(row_length(forward, ENCODER, row), keys) : 0);
        n_values = size_add(n_values, size_mul(arch->residual ? 1 : arch->n_layers[stack], each));
    }
    return size_mul(n_values, sizeof(float));
}

/* How many of the first points share a pass. Sharing must not push a row over the limit. */
static size_t group_size(const Run *run, const Forward *forward, const PathPoint *points,
                         size_t n_points) {
    size_t n_tokens = 0, n_bytes = 0;
    for (size_t i = 0; i < n_points; i++) {
        n_tokens += row_length(forward, 0, points[i].row);
        n_bytes = size_add(n_bytes, gradient_least_memory(forward, points[i].row));
        if (i > 0 && (n_tokens > PASS_TOKENS || n_bytes > run->budget.limit / 8))
            return i;
    }
    return n_points;
}

void gradient_at_points(Run *run, const Explained *explained, PathPoint *points, size_t n_points) {
    for (size_t first = 0; first < n_points && run_continue(run);) {
        Group group = {run, explained, points + first,
                       group_size(run, explained->forward, points + first, n_points - first)};
        run_group(&group);
        first += group.n_points;
    }
}
