#include "core/train/objective.h"

#include <string.h>

#include "core/base/size.h"
#include "core/model/transformer.h"
#include "core/ops/loss.h"

/* Logits are made, scored and differentiated this many rows at a time, while still in cache. */
enum { HEAD_ROWS = 256 };

/* One side of the examples, in run->scratch. */
static Batch pack(Run *run, const Objective *objective, bool is_source) {
    Batch batch = {.layout.sequences = ARENA_NEW(&run->scratch, Sequence, objective->n_examples)};
    if (!batch.layout.sequences)
        return batch;
    for (size_t b = 0; b < objective->n_examples; b++) {
        const Example *example = &objective->examples[b];
        size_t length = is_source ? example->source.count : example->target.count;
        layout_append(&batch.layout, (Sequence){batch.layout.n_tokens, length, .row = b});
    }
    batch.ids = ARENA_NEW(&run->scratch, int32_t, batch.layout.n_tokens);
    for (size_t b = 0; batch.ids && b < batch.layout.n_sequences; b++) {
        Ids ids = is_source ? objective->examples[b].source : objective->examples[b].target;
        memcpy(batch.ids + batch.layout.sequences[b].first, ids.items, ids.count * sizeof(int32_t));
    }
    return batch;
}

static void hide_pads(Run *run, Batch *batch, int32_t pad) {
    if (!batch->ids || !ids_contain((Ids){batch->ids, batch->layout.n_tokens}, pad))
        return;
    bool *is_padding = ARENA_NEW(&run->scratch, bool, batch->layout.n_tokens);
    for (size_t i = 0; is_padding && i < batch->layout.n_tokens; i++)
        is_padding[i] = batch->ids[i] == pad;
    batch_set_padding(batch, is_padding);
}

/* Moves each row of the batch behind the start token, and returns what it held, as labels. */
static int32_t *shift_right(Run *run, Batch *batch, const Arch *arch) {
    int32_t *labels = batch->ids ? ARENA_NEW(&run->scratch, int32_t, batch->layout.n_tokens) : NULL;
    for (size_t b = 0; labels && b < batch->layout.n_sequences; b++) {
        const Sequence *sequence = &batch->layout.sequences[b];
        int32_t previous = arch->ids.start;
        for (size_t i = sequence->first; i < sequence->first + sequence->length; i++) {
            int32_t id = batch->ids[i];
            batch->ids[i] = previous;
            labels[i] = id == arch->ids.pad ? NO_ID : id;
            previous = id;
        }
    }
    return labels;
}

static size_t count_correct(View logits, const int32_t *labels) {
    size_t count = 0;
    for (size_t i = 0; i < logits.n_rows; i++) {
        int32_t best;
        rank_top_k(view_row(logits, i), logits.n_cols, 1, &(float){0}, &best);
        count += best == labels[i];
    }
    return count;
}

/* Adds these rows' share to the score, and under a tape takes its gradient back to x. */
static void score_rows(Run *run, const Model *model, View x, const int32_t *labels,
                       double smoothing, Score *score) {
    ArenaMark scratch = arena_mark(&run->scratch);
    TapeMark mark = tape_mark(run);
    LabelScore scores[HEAD_ROWS];
    View logits = transformer_logits(run, model, x, ALL_OUTPUTS);
    View losses = op_cross_entropy(run, logits, labels, smoothing, scores);
    double weight = 1 / (double)size_max(score->n_labels, 1);
    for (size_t i = 0; run_ok(run) && i < x.n_rows; i++) {
        score->loss += weight * scores[i].loss;
        score->cross_entropy -= weight * scores[i].log_probability;
    }
    if (run->tape) {
        view_fill(tape_gradient(run, losses), (float)weight);
        tape_backward(run, mark);
    } else if (run_ok(run)) {
        score->n_correct += count_correct(logits, labels);
    }
    arena_release(&run->scratch, scratch);
}

static Score score_output(Run *run, const Model *model, View output, const int32_t *labels,
                          double smoothing) {
    Score score = {0};
    size_t n = output.n_rows, n_parts = size_div_up(n, HEAD_ROWS);
    for (size_t i = 0; i < n; i++)
        score.n_labels += labels[i] != NO_ID;
    for (size_t part = 0; part < n_parts; part++) {
        size_t first = n * part / n_parts, count = n * (part + 1) / n_parts - first;
        score_rows(run, model, view_rows(output, first, count), labels + first, smoothing, &score);
    }
    return score;
}

/* The batches stay on the stack until the backward pass is done, since the tape points to them. */
static Score evaluate(Run *run, const Model *model, const Objective *objective) {
    const Arch *arch = &model->arch;
    Batch source = {0}, target = pack(run, objective, false);
    const int32_t *labels = shift_right(run, &target, arch);
    hide_pads(run, &target, arch->ids.pad);
    if (arch->kind == ARCH_ENCODER_DECODER) {
        source = pack(run, objective, true);
        hide_pads(run, &source, arch->ids.pad);
    }
    size_t last = arch_last_stack(arch);
    Pass pass = {.model = model, .batches = {&source}, .last = site_of_output(arch, last)};
    pass.batches[last] = &target;
    pass.masks[last].causal = true;
    pass.dropout = (Dropout){(float)objective->dropout, objective->seed};
    View output = transformer_forward(run, &pass);
    if (!run_ok(run))
        return (Score){0};
    Score score = score_output(run, model, output, labels, objective->label_smoothing);
    if (run->tape)
        tape_backward(run, (TapeMark){0});
    return score;
}

Score objective_score(Run *run, const Model *model, const Objective *objective) {
    ArenaMark mark = arena_mark(&run->scratch);
    Score score = evaluate(run, model, objective);
    arena_release(&run->scratch, mark);
    return score;
}

Score objective_differentiate(Run *run, const Trainable *trainable, const Objective *objective) {
    Tape tape;
    tape_start(run, &tape, trainable->learned, trainable->n_slices);
    Score score = evaluate(run, trainable->model, objective);
    tape_finish(run);
    return score;
}
