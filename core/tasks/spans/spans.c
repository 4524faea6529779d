#include "core/tasks/spans/spans.h"

int32_t spans_mask_id(const Model *model) {
    const Arch *arch = &model->arch;
    if (arch->kind != ARCH_ENCODER || arch->head.kind != HEAD_VOCABULARY || !model->tokenizer)
        return NO_ID;
    int32_t id = tokenizer_named_id(model->tokenizer, "mask_token");
    return id >= 0 && (size_t)id < arch->vocab_size ? id : NO_ID;
}

const char *spans_why_not(const Model *model, Want want) {
    const Arch *arch = &model->arch;
    if (!model->tokenizer)
        return "it has no tokenizer, and so reads no text";
    if (want == WANT_ANSWERS)
        return arch->head.kind == HEAD_SPAN ? NULL : "it has no head for question answering";
    if (want == WANT_ENTITIES) {
        bool has_classes = !arch->head.is_regression && !arch->head.is_multi_label;
        return arch->head.kind == HEAD_TOKEN && has_classes
                   ? NULL
                   : "it has no head that gives each token a class";
    }
    if (arch->head.kind != HEAD_VOCABULARY)
        return "it has no head that predicts tokens";
    return arch->kind == ARCH_ENCODER && spans_mask_id(model) == NO_ID
               ? "it is an encoder, and its tokenizer has no mask token"
               : NULL;
}
