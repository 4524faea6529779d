
#include <math.h>

#include "core/ops/arrange.h"
#include "core/tasks/head_results.h"
#include "core/tasks/pooling.h"

static bool is_per_row(const Forward *forward) {
    return forward->model->arch.head.kind == HEAD_SEQUENCE;
}

/* (B, chosen T), or (B) for a classifier of rows; with a last axis unless `width` is 0. */
static Shape result_shape(const Forward *forward, size_t width) {
    const Side *side = forward_last_side(forward);
    Shape shape = SHAPE(side->batch.layout.n_sequences);
    if (!is_per_row(forward))
        shape.dims[shape.rank++] = positions_count(side->select.positions, &side->batch.layout);
    if (width > 0)
        shape.dims[shape.rank++] = width;
    return shape;
}

/* A Readout that shows the chosen positions. */
static Readout start_readout(Run *run, const Forward *forward) {
    const Side *side = forward_last_side(forward);
    Shape shape = result_shape(forward, 0);
    size_t n_lines = shape_count(&shape), n_per_row = n_lines / shape.dims[0];
    size_t *shown = ARENA_NEW(&run->scratch, size_t, n_lines);
    for (size_t line = 0; shown && line < n_lines; line++) {
        const Sequence *sequence = &side->batch.layout.sequences[line / n_per_row];
        size_t at = positions_pick(side->select.positions, line % n_per_row, sequence);
        shown[line] = is_per_row(forward)     ? line
                      : at < sequence->length ? sequence->first + at
                                              : READOUT_NONE;
    }
    return (Readout){.shown = shown,
                     .n_shown = n_lines,
                     .logit_ids = forward->logit_ids,
                     .n_logit_ids = forward->n_logit_ids,
                     .top_k = forward->top_k};
}

typedef struct {
    Hook hook;
    const Forward *forward;
    const Result *predictions, *logits, *ranks; /* the last two with `logit_ids`, else NULL */
    size_t slot;
    View *first_stream; /* of a reversible model, whose final norm reads both; or NULL */
} Lens;

/* The stream stays as it is until the next layer. */
static void note_first_stream(const Hook *hook, Run *run, View x, const Layout *layout) {
    (void)run, (void)layout;
    *((const Lens *)hook)->first_stream = x;
}

static void look_through_lens(const Hook *hook, Run *run, View x, const Layout *layout) {
    (void)layout;
    const Lens *lens = (const Lens *)hook;
    const Model *model = lens->forward->model;
    ArenaMark mark = arena_mark(&run->scratch);
    Readout readout = start_readout(run, lens->forward);
    readout.predictions =
        (Prediction *)lens->predictions->data + lens->slot * readout.n_shown * readout.top_k;
    if (lens->logits) {
        size_t first = lens->slot * readout.n_shown * readout.n_logit_ids;
        readout.logits = (float *)lens->logits->data + first;
        readout.ranks = (int32_t *)lens->ranks->data + first;
    }
    if (lens->first_stream)
        x = op_concatenate(run, *lens->first_stream, x);
    Pass unhooked = forward_pass(lens->forward, NULL);
    readout_run(run, model, transformer_output(run, &unhooked, arch_last_stack(&model->arch), x),
                &readout);
    arena_release(&run->scratch, mark);
}

static void attach_lens(Run *run, const Forward *forward, Hooks *hooks, Results *results) {
    const Arch *arch = &forward->model->arch;
    size_t stack = arch_last_stack(arch), n_layers = arch->n_layers[stack];
    Indices layers = forward_last_side(forward)->select.layers;
    Shape each = result_shape(forward, forward->top_k);
    Result plan = {.name = WANT_NAMES[WANT_LOGIT_LENS], .element = ELEMENT_PREDICTION};
    plan.shape = SHAPE(indices_count(layers, n_layers), each.dims[0], each.dims[1], each.dims[2]);
    Lens lens = {.forward = forward, .predictions = results_add(run, results, plan)};
    if (forward->logit_ids) {
        Result chosen = {.name = "lens_logits", .shape = plan.shape, .needs_zeroes = true};
        chosen.shape.dims[3] = forward->n_logit_ids;
        lens.logits = results_add(run, results, chosen);
        chosen.name = "lens_ranks";
        chosen.element = ELEMENT_INDEX;
        lens.ranks = results_add(run, results, chosen);
    }
    lens.first_stream = arch->residual ? ARENA_NEW(&run->kept, View, 1) : NULL;
    for (; lens.slot < plan.shape.dims[0]; lens.slot++) {
        Site site = {stack, indices_at(layers, lens.slot, n_layers), POINT_RESID_POST};
        lens.hook.read = look_through_lens;
        hooks_add(run, hooks, arch, site, arena_copy(&run->kept, &lens, sizeof lens));
        site.point = POINT_RESID_MID;
        lens.hook.read = note_first_stream;
        if (lens.first_stream)
            hooks_add(run, hooks, arch, site, arena_copy(&run->kept, &lens, sizeof lens));
    }
}

static Result *plan_if_wanted(Run *run, const Forward *forward, Want want, Result plan,
                              Results *results) {
    plan.name = WANT_NAMES[want];
    return forward->wanted & WANTED(want) ? results_add(run, results, plan) : NULL;
}

HeadResults head_results_plan(Run *run, const Forward *forward, Hooks *hooks, Results *results) {
    size_t n_logits =
        forward->logit_ids ? forward->n_logit_ids : forward->model->arch.head.n_outputs;
    Result logits = {.shape = result_shape(forward, n_logits),
                     .needs_zeroes = side_leaves_gaps(forward_last_side(forward))};
    Result predictions = {.shape = result_shape(forward, forward->top_k),
                          .element = ELEMENT_PREDICTION};
    Result logprobs = {.shape = result_shape(forward, 0), .has_nulls = true};
    HeadResults head;
    head.logits = plan_if_wanted(run, forward, WANT_LOGITS, logits, results);
    head.predictions = plan_if_wanted(run, forward, WANT_PREDICTIONS, predictions, results);
    head.loss = plan_if_wanted(run, forward, WANT_LOSS, (Result){.has_nulls = true}, results);
    head.logprobs = plan_if_wanted(run, forward, WANT_LOGPROBS, logprobs, results);
    if (forward->wanted & WANTED(WANT_LOGIT_LENS))
        attach_lens(run, forward, hooks, results);
    return head;
}

/* How many rows before its own a label is predicted from: a decoder alone predicts the next. */
static size_t label_shift(const Arch *arch) {
    return arch->kind == ARCH_DECODER && arch->head.kind == HEAD_VOCABULARY;
}

/* Puts each label at the row that predicts it. */
static const int32_t *align_labels(Run *run, const Forward *forward) {
    const Batch *batch = &forward_last_side(forward)->batch;
    if (!label_shift(&forward->model->arch))
        return forward->labels;
    int32_t *aligned = ARENA_NEW(&run->scratch, int32_t, batch->layout.n_tokens);
    for (size_t b = 0; aligned && b < batch->layout.n_sequences; b++) {
        size_t first = batch->layout.sequences[b].first,
               end = first + batch->layout.sequences[b].length;
        for (size_t i = first; i < end; i++)
            aligned[i] = i + 1 < end && batch_is_real(batch, i) ? forward->labels[i + 1] : NO_ID;
    }
    return aligned;
}

static void report_scores(const Forward *forward, const HeadResults *head, const Readout *readout) {
    if (head->loss)
        *(float *)head->loss->data =
            readout->n_scored ? (float)(readout->loss / (double)readout->n_scored) : -INFINITY;
    size_t shift = label_shift(&forward->model->arch);
    for (size_t line = 0; head->logprobs && line < readout->n_shown; line++) {
        /* The last token of a row predicts nothing, so stepping back across rows is harmless. */
        size_t row = readout->shown[line];
        bool is_scored = row != READOUT_NONE && row >= shift && readout->labels[row - shift] >= 0;
        ((float *)head->logprobs->data)[line] =
            is_scored ? readout->log_probabilities[row - shift] : -INFINITY;
    }
}

void head_results_fill(Run *run, const Forward *forward, const HeadResults *head, View output) {
    bool scores = head->loss || head->logprobs;
    if (!run_ok(run) || (!scores && !head->logits && !head->predictions))
        return;
    if (is_per_row(forward)) {
        const Batch *last = &forward_last_side(forward)->batch;
        size_t *rows = pooling_pick(run, &forward->model->arch, &forward->sides[0].batch, last);
        output = readout_gather(run, &forward->model->arch, last, output, rows);
    }
    Readout readout = start_readout(run, forward);
    readout.logits = head->logits ? head->logits->data : NULL;
    readout.predictions = head->predictions ? head->predictions->data : NULL;
    if (scores) {
        readout.labels = align_labels(run, forward);
        readout.label_smoothing = forward->label_smoothing;
        readout.log_probabilities = op_result(run, output.n_rows, 1).data;
    }
    readout_run(run, forward->model, output, &readout);
    if (scores && run_ok(run))
        report_scores(forward, head, &readout);
}
