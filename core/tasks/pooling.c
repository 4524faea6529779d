#include "core/tasks/pooling.h"

#include <math.h>

#include "core/model/transformer.h"
#include "core/variants/xl/xl.h"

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

void pooling_apply(Pooling pooling, const Batch *batch, View x, View pooled) {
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
        kernels.scale(y, (float)(1 / divisor), y, x.n_cols);
    }
}

void pooling_embed(Run *run, const Model *model, Batch batch, View pooled) {
    if (xl_of(model->arch.variant))
        xl_give(run, *xl_of(model->arch.variant), &batch);
    Pass pass = {.model = model, .batches = {&batch}, .last = site_of_output(0)};
    pass.masks[0].causal = arch_is_decoder(&model->arch, 0);
    View output = transformer_forward(run, &pass);
    if (run_ok(run)) /* cutting before pooling lets that normalise what is left */
        pooling_apply(model->pooling, &batch, view_cols(output, 0, pooled.n_cols), pooled);
}
