#include "api/request/target.h"

#define IN(member) offsetof(TargetRequest, member)

enum { LEFT_OUT = -100 };

const Field TARGET_FIELDS[] = {
    {"target_tokens", FIELD_ROWS, IN(tokens), "What an encoder-decoder's decoder reads, as given.",
     .max = FIELD_LARGE, .alias = "decoder_input_ids"},
    {"target_text", FIELD_TEXTS, IN(text),
     "An encoder-decoder's labels, as text. The decoder reads them shifted right."},
    {"labels", FIELD_ROWS, IN(labels),
     "As in transformers: one for each token, or for a classifier of rows one for each row. -100 "
     "is left out. A decoder-only model shifts them, and without them takes its own tokens.",
     .min = LEFT_OUT, .max = FIELD_LARGE},
    {"text_target", FIELD_MISTAKE, 0, "is called `target_text` here."},
    {0},
};

static bool check_label_values(Run *run, const Arch *arch, const Rows *labels) {
    const int32_t *label = labels->items;
    const FieldPath *field = PATH("labels");
    if (arch->head.kind == HEAD_NONE)
        return field_refuse(run, field, "unsupported_field",
                            "needs a head to predict them, and this checkpoint has none.");
    for (size_t b = 0; b < labels->n_rows; b++)
        for (size_t i = 0; i < labels->lengths[b]; i++, label++)
            if (*label < 0 && *label != LEFT_OUT)
                return field_refuse(
                    run, PATH_ITEM(labels->is_flat ? field : PATH_ITEM(field, b), i),
                    "out_of_range", "is %d. The only negative label is -100, which is left out.",
                    *label);
    return input_check_below(run, "labels", labels, arch->head.n_outputs,
                             "this model's head has outputs");
}

static bool check_label_count(Run *run, const Arch *arch, const Rows *labels,
                              const Layout *layout) {
    if (arch->head.kind != HEAD_SEQUENCE)
        return input_check_parallel(run, "labels", labels, layout,
                                    arch_n_stacks(arch) > 1 ? "the target" : "the input");
    size_t count = 0;
    for (size_t b = 0; b < labels->n_rows; b++)
        count += labels->lengths[b];
    return count == layout->n_sequences ||
           field_refuse(run, PATH("labels"), "shape_mismatch",
                        "has %s, but this model classifies whole rows, and the batch has %zu. Give "
                        "one for each.",
                        counted(count, "item").text, layout->n_sequences);
}

static bool read_teacher_forced(Call *call, const Model *model, const TargetRequest *request,
                                Target *target) {
    Batch *batch = &target->input.batch;
    bool ok = request->text.items
                  ? input_from_text(call, model, 1, "target_text", &target->text, &target->input)
                  : input_from_rows(call, model, 1, "labels", &request->labels, batch);
    if (!ok)
        return false;
    target->labels = model->arch.head.kind == HEAD_VOCABULARY ? batch->ids : target->labels;
    *batch = batch_shift_right(call->run, &batch->layout, batch->ids, &model->arch);
    return run_ok(call->run);
}

static bool read_decoder_input(Call *call, const Model *model, const TargetRequest *request,
                               const Batch *source, Target *target) {
    Run *run = call->run;
    const Arch *arch = &model->arch;
    Batch *batch = &target->input.batch;
    if (request->text.items && (request->tokens.items || request->labels.items))
        return field_refuse(run, PATH("target_text"), "conflicting_fields",
                            "gives both the labels and the decoder's input. Send it without "
                            "`labels` and `target_tokens`.");
    const char *param = call_has(call, "decoder_input_ids") ? "decoder_input_ids"
                        : request->tokens.items             ? "target_tokens"
                        : request->text.items               ? "target_text"
                                                            : "labels";
    if (request->tokens.items) {
        input_from_rows(call, model, 1, param, &request->tokens, batch);
    } else if (request->text.items ||
               (request->labels.items && arch->head.kind == HEAD_VOCABULARY)) {
        read_teacher_forced(call, model, request, target);
    } else if (arch->targets_own_source && source->ids) {
        *batch = batch_shift_right(run, &source->layout, source->ids, arch);
    } else { /* shifting one token a row leaves the start token alone */
        Layout one_each = layout_pack(run, source->layout.n_sequences, NULL, 1);
        *batch = batch_shift_right(run, &one_each, NULL, arch);
    }
    return run_ok(run) && (batch->layout.n_sequences == source->layout.n_sequences ||
                           field_refuse(run, PATH(param), "shape_mismatch",
                                        "has %s, but the source has %zu. Give one for each.",
                                        counted(batch->layout.n_sequences, "row").text,
                                        source->layout.n_sequences));
}

/* A decoder-only model predicts its own tokens, but not its padding. */
static int32_t *own_tokens(Run *run, const Batch *batch) {
    int32_t *labels = arena_alloc(&run->kept, batch->layout.n_tokens, sizeof *labels);
    for (size_t i = 0; labels && i < batch->layout.n_tokens; i++)
        labels[i] = batch_is_real(batch, i) ? batch->ids[i] : LEFT_OUT;
    return labels;
}

bool target_resolve(Call *call, const Model *model, const TargetRequest *request,
                    const TextRequest *options, const Batch *source, Target *target) {
    Run *run = call->run;
    const Arch *arch = &model->arch;
    *target = (Target){.labels = request->labels.items, .text = *options};
    target->text.text = request->text;
    target->text.pair = (Texts){0};
    if (request->labels.items && !check_label_values(run, arch, &request->labels))
        return false;
    if (arch_n_stacks(arch) > 1 && !read_decoder_input(call, model, request, source, target))
        return false;
    const Batch *last = arch_n_stacks(arch) > 1 ? &target->input.batch : source;
    if (request->labels.items && !check_label_count(run, arch, &request->labels, &last->layout))
        return false;

    if (!target->labels && source->ids && arch->kind == ARCH_DECODER &&
        arch->head.kind == HEAD_VOCABULARY)
        target->labels = own_tokens(run, source);
    for (size_t i = 0; target->labels && arch->ignores_pad_labels && i < last->layout.n_tokens; i++)
        if (target->labels[i] == arch->ids.pad)
            target->labels[i] = LEFT_OUT;
    return run_ok(run);
}
