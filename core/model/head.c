#include "core/model/head.h"

#include <math.h>

#include "core/model/adaptive.h"
#include "core/ops/arrange.h"
#include "core/ops/embed.h"
#include "core/ops/pointwise.h"

static View transform(Run *run, const Model *model, View x) {
    const Arch *arch = &model->arch;
    if (arch->head.scales_input)
        x = op_scale(run, x, (float)(1 / sqrt((double)arch->d_model)));
    if (arch->head.transform != ACTIVATION_NONE)
        x = op_linear_fused(run, &model->head.transform, x, arch->head.transform, (View){0});
    return arch->head.has_norm ? op_norm(run, &model->head.norm, x) : x;
}

View head_forward(Run *run, const Model *model, View x) {
    if (arch_has_adaptive_head(&model->arch))
        return adaptive_log_softmax(run, model, x);
    return op_linear(run, &model->head.out, transform(run, model, x));
}

View head_forward_some(Run *run, const Model *model, View x, const int32_t *outputs,
                       size_t n_outputs) {
    if (arch_has_adaptive_head(&model->arch))
        return op_pick_columns(run, adaptive_log_softmax(run, model, x), outputs, n_outputs);
    const Linear *all = &model->head.out;
    float *bias = all->bias ? op_result(run, 1, n_outputs).data : NULL;
    for (size_t i = 0; bias && i < n_outputs; i++)
        bias[i] = all->bias[outputs[i]];
    Linear some = linear_from(run, op_embed(run, &all->weight, outputs, n_outputs, 0), bias);
    return op_linear(run, &some, transform(run, model, x));
}

/* The index of the picked token, or SIZE_MAX if the row has none. */
static size_t pick_in(const Arch *arch, const Batch *batch, const Sequence *sequence) {
    if (arch->head.pick == PICK_FIRST)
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

size_t *head_pick(Run *run, const Arch *arch, const Batch *source, const Batch *last) {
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

/* Folds the real tokens of a sequence into `sum`, and returns the sum of their weights. */
static double fold(PoolMode mode, const Batch *batch, const Sequence *sequence, View x,
                   float *sum) {
    double total = 0;
    for (size_t i = 0; i < sequence->length; i++) {
        if (!batch_is_real(batch, sequence->first + i) || (mode == POOL_FIRST && total > 0))
            continue;
        const float *row = view_row(x, sequence->first + i);
        float weight = mode == POOL_WEIGHTED ? (float)(i + 1) : 1;
        for (size_t j = 0; j < x.n_cols; j++) {
            if (mode == POOL_LAST || (mode == POOL_MAX && total == 0))
                sum[j] = row[j];
            else if (mode == POOL_MAX)
                sum[j] = row[j] > sum[j] || isnan(row[j]) ? row[j] : sum[j];
            else
                sum[j] += weight * row[j];
        }
        total += weight;
    }
    return total;
}

void head_pool(Pooling pooling, const Batch *batch, View x, View pooled) {
    view_fill(pooled, 0);
    for (size_t b = 0; b < batch->layout.n_sequences; b++) {
        float *y = view_row(pooled, b);
        double total = fold(pooling.mode, batch, &batch->layout.sequences[b], x, y);
        double divisor = 1;
        if (pooling.normalizes) {
            double squares = 0;
            for (size_t j = 0; j < x.n_cols; j++)
                squares += (double)y[j] * y[j];
            divisor = fmax(sqrt(squares), 1e-12);
        } else if (pooling.mode == POOL_MEAN || pooling.mode == POOL_WEIGHTED) {
            divisor = fmax(total, 1);
        } else if (pooling.mode == POOL_MEAN_SQRT) {
            divisor = sqrt(fmax(total, 1));
        }
        kernel_scale(y, (float)(1 / divisor), y, x.n_cols);
    }
}
