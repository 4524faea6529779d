#include "core/tasks/pooling.h"

#include <math.h>

#include "core/base/size.h"
#include "core/ops/pointwise.h"
#include "core/tasks/batched.h"
#include "core/variants/xl/xl.h"

/* The index of the picked token, or SIZE_MAX if the row has none. */
static size_t pick_in(const Arch *arch, const Batch *batch, const Sequence *sequence) {
    if (arch->head.pick == PICK_FIRST || arch->head.pick == PICK_MEAN)
        return 0;
    for (size_t i = sequence->length; i-- > 0;) {
        size_t token = sequence->first + i;
        bool fits = arch->head.pick == PICK_LAST_EOS
                        ? batch->ids && batch->ids[token] == arch->ids.eos
                        : !batch->ids || batch->ids[token] != arch->ids.pad;
        if (fits && batch_is_real(batch, token))
            return i;
    }
    return SIZE_MAX;
}

size_t *pooling_pick(Run *run, const Arch *arch, const Batch *source, const Batch *last) {
    size_t *rows = ARENA_NEW(&run->scratch, size_t, source->layout.n_sequences);
    for (size_t b = 0; rows && b < source->layout.n_sequences; b++) {
        size_t index = pick_in(arch, source, &source->layout.sequences[b]);
        if (index >= last->layout.sequences[b].length) {
            run_invalid(run, "nothing_to_classify", "tokens",
                        "This model classifies a row at its last %s, and row %zu has none%s.",
                        arch->head.pick == PICK_LAST_EOS ? "end token" : "real token", b,
                        index == SIZE_MAX ? "" : " within the length of its target");
            return NULL;
        }
        rows[b] = last->layout.sequences[b].first + index;
    }
    return rows;
}

/* Folds a sequence's real tokens, less the first `n_skipped`, into the zeros of y (D). */
static void fold(PoolMode mode, const Batch *batch, const Sequence *sequence, size_t n_skipped,
                 View x, float *y) {
    size_t start = batch_first_real(batch, sequence);
    double total = 0;
    for (size_t i = start + n_skipped; i < sequence->length; i++) {
        if (!batch_is_real(batch, sequence->first + i) || (mode == POOL_FIRST && total > 0))
            continue;
        const float *row = view_row(x, sequence->first + i);
        float weight = mode == POOL_WEIGHTED ? (float)(i - start + 1) : 1;
        for (size_t j = 0; j < x.n_cols; j++) {
            if (mode == POOL_LAST || (mode == POOL_MAX && total == 0))
                y[j] = row[j];
            else if (mode == POOL_MAX)
                y[j] = row[j] > y[j] || isnan(row[j]) ? row[j] : y[j];
            else
                y[j] += weight * row[j];
        }
        total += weight;
    }
    if (mode == POOL_MEAN || mode == POOL_WEIGHTED)
        kernels.scale(y, (float)(1 / fmax(total, 1)), y, x.n_cols);
    else if (mode == POOL_MEAN_SQRT)
        kernels.scale(y, (float)(1 / sqrt(fmax(total, 1))), y, x.n_cols);
}

/* Scales each row to length 1, in place. */
static void normalize(View x) {
    for (size_t b = 0; x.data && b < x.n_rows; b++) {
        float *row = view_row(x, b);
        double squares = 0;
        for (size_t j = 0; j < x.n_cols; j++)
            squares += (double)row[j] * row[j];
        kernels.scale(row, (float)(1 / fmax(sqrt(squares), 1e-12)), row, x.n_cols);
    }
}

static View apply_step(Run *run, const PoolStep *step, View x) {
    if (step->kind == POOL_LAYER_NORM)
        return op_norm(run, &step->norm, x);
    if (step->kind == POOL_NORMALIZE) {
        normalize(x);
        return x;
    }
    View y = op_linear_fused(run, &step->linear, x, step->activation, (View){0});
    if (!step->has_residual)
        return y;
    return op_add(run, y, step->width == x.n_cols ? x : op_linear(run, &step->shortcut, x));
}

size_t pooling_width(const Model *model) {
    return size_min(model_pooled_width(model),
                    model->pooling.n_kept ? model->pooling.n_kept : SIZE_MAX);
}

void pooling_apply(Run *run, const Pooling *pooling, const Batch *batch, size_t n_prompt_tokens,
                   View x, View pooled) {
    size_t n_modes = size_max(pooling->n_modes, 1);
    View y = op_result(run, batch->layout.n_sequences, n_modes * x.n_cols);
    view_fill(y, 0);
    for (size_t b = 0; b < y.n_rows && run_continue(run); b++)
        for (size_t i = 0; i < n_modes; i++)
            fold(pooling->modes[i], batch, &batch->layout.sequences[b],
                 pooling->skips_prompt ? n_prompt_tokens : 0, x, view_row(y, b) + i * x.n_cols);
    for (size_t i = 0; i < pooling->n_steps; i++)
        y = apply_step(run, &pooling->steps[i], y);
    op_copy(run, view_cols(y, 0, pooled.n_cols), pooled);
}

void pooling_embed(Run *run, const Model *model, Batch batch, size_t n_prompt_tokens, View pooled) {
    if (xl_of(model->arch.variant))
        xl_give(run, *xl_of(model->arch.variant), &batch);
    Pass pass = {.model = model, .batches = {&batch}, .last = site_of_output(&model->arch, 0)};
    pass.masks[0].causal = arch_is_decoder(&model->arch, 0);
    View output = batched_forward(run, &pass);
    if (run_ok(run))
        pooling_apply(run, &model->pooling, &batch, n_prompt_tokens, output, pooled);
}

void pooling_renormalize(const Pooling *pooling, View pooled) {
    if (pooling->n_steps && pooling->steps[pooling->n_steps - 1].kind == POOL_NORMALIZE)
        normalize(pooled);
}
