#include "core/families/heads.h"

#include <stdio.h>

#include "core/base/size.h"
#include "core/families/folder.h"

/* transformers gives all its decoders the same heads. */
const HeadRow DECODER_HEADS[] = {
    {HEAD_SEQUENCE,
     "ForSequenceClassification",
     {{ROLE_HEAD, "score.*"}},
     .may_lack_bias = true,
     .pick = PICK_LAST},
    {HEAD_TOKEN, "ForTokenClassification", {{ROLE_HEAD, "classifier.*"}, {ROLE_HEAD, "score.*"}}},
    {HEAD_SPAN, "ForQuestionAnswering", {{ROLE_HEAD, "qa_outputs.*"}}},
    {HEAD_VOCABULARY,
     "ForCausalLM",
     {{ROLE_HEAD, "lm_head.*"}, {ROLE_HEAD, "embed_out.*"}},
     .may_lack_bias = true},
    {0},
};

/* The first class in `architectures`, or "". */
static const char *named_class(const json_t *config) {
    const json_t *name = json_array_get(json_object_get(config, "architectures"), 0);
    return json_is_string(name) ? json_string_value(name) : "";
}

static const StoredTensor *find_head_part(const WeightSource *source, const Arch *arch, Role role,
                                          bool is_bias) {
    return weights_find(source, arch, &(Param){role, is_bias, arch_last_stack(arch)});
}

static bool is_stored(const HeadRow *head, WeightSource source, const Arch *arch) {
    source.tables[1] = head->tensors;
    bool has_transform = head->transform != ACTIVATION_NONE || head->transform_follows_model;
    bool is_tied = head->kind == HEAD_VOCABULARY && arch->head.is_tied;
    if (head->kind == HEAD_VOCABULARY && arch->clusters.count) /* only its biases are never tied */
        return find_head_part(&source, arch, ROLE_HEAD, true);
    return (!has_transform || find_head_part(&source, arch, ROLE_HEAD_TRANSFORM, false)) &&
           (is_tied || find_head_part(&source, arch, ROLE_HEAD, false));
}

static const StoredTensor *find_output(const HeadRow *head, WeightSource source, const Arch *arch,
                                       bool is_bias) {
    source.tables[1] = head->tensors;
    return find_head_part(&source, arch, ROLE_HEAD, is_bias);
}

/* Labels such as B-PER and I-PER mark spans of tokens. */
static bool has_span_tags(const json_t *config) {
    json_t *labels = json_object_get(config, "id2label"), *label;
    const char *id;
    bool begins = false, continues = false;
    json_object_foreach (labels, id, label) {
        const char *text = json_is_string(label) ? json_string_value(label) : "";
        begins |= text_starts_with(text, "B-");
        continues |= text_starts_with(text, "I-");
    }
    return begins && continues;
}

/* A classifier of rows and one of tokens can have the very same tensors. Other signs then tell. */
static const HeadRow *tell_apart(const HeadRow *of_rows, const HeadRow *of_tokens,
                                 const json_t *config, const WeightSource *source, Model *model) {
    if (of_rows->may_lack_bias) /* then only the other has one */
        return find_output(of_tokens, *source, &model->arch, true) ? of_tokens : of_rows;
    if (has_span_tags(config))
        return of_tokens;
    if (!json_is_string(json_object_get(config, "problem_type")))
        folder_warn(model,
                    "its weights fit a classifier of rows and one of tokens, and `architectures` "
                    "in config.json names neither. It is served as one of rows. For the other, "
                    "name a class that ends in %s.",
                    of_tokens->class_suffix);
    return of_rows;
}

static const HeadRow *choose(const Family *family, const json_t *config, const WeightSource *source,
                             Model *model) {
    const Arch *arch = &model->arch;
    const char *named = named_class(config);
    const HeadRow *first = NULL, *of_tokens = NULL;
    for (const HeadRow *head = family->heads; head->kind != HEAD_NONE; head++) {
        if (!is_stored(head, *source, arch))
            continue;
        if (text_ends_with(named, head->class_suffix))
            return head;
        first = first ? first : head;
        of_tokens = head->kind == HEAD_TOKEN ? head : of_tokens;
    }
    if (text_ends_with(named, "ForMultipleChoice")) /* it scores rows, under a tagger's names */
        return first == of_tokens ? NULL : first;
    bool is_ambiguous =
        of_tokens && first->kind == HEAD_SEQUENCE &&
        find_output(first, *source, arch, false) == find_output(of_tokens, *source, arch, false);
    return is_ambiguous ? tell_apart(first, of_tokens, config, source, model) : first;
}

static void describe(const HeadRow *head, const json_t *config, const WeightSource *source,
                     Arch *arch) {
    const StoredTensor *weight = find_head_part(source, arch, ROLE_HEAD, false);
    const char *problem = json_string_value(json_object_get(config, "problem_type"));
    arch->head.kind = head->kind;
    arch->head.n_outputs = arch_vocab_size(arch, arch_last_stack(arch));
    if (head->kind != HEAD_VOCABULARY) /* a wrong shape is reported when the tensor is loaded */
        arch->head.n_outputs = weight->shape.rank == 2 ? size_max(weight->shape.dims[0], 1) : 1;
    if (arch->head.transform == ACTIVATION_NONE) /* or the config has named one */
        arch->head.transform =
            head->transform_follows_model ? arch->layers[0].activation : head->transform;
    arch->head.has_norm = head->has_norm;
    arch->head.has_bias = !head->may_lack_bias || find_head_part(source, arch, ROLE_HEAD, true);
    if (head->pick != PICK_FIRST)
        arch->head.pick = head->pick;
    arch->head.is_regression =
        head->kind == HEAD_SEQUENCE && problem && !strcmp(problem, "regression");
    arch->head.is_multi_label =
        head->is_binary || (head->kind == HEAD_SEQUENCE &&
                            (arch->head.n_outputs == 1 ||
                             (problem && !strcmp(problem, "multi_label_classification"))));
}

void heads_read_labels(const json_t *config, Model *model) {
    HeadKind kind = model->arch.head.kind;
    if (kind != HEAD_SEQUENCE && kind != HEAD_TOKEN)
        return;
    const json_t *labels = json_object_get(config, "id2label");
    if (json_object_size(labels) != model->arch.head.n_outputs) /* those of an earlier head */
        labels = NULL;
    model->labels = ARENA_NEW(&model->memory, const char *, model->arch.head.n_outputs);
    for (size_t i = 0; model->labels && i < model->arch.head.n_outputs; i++) {
        char key[24];
        snprintf(key, sizeof key, "%zu", i);
        const char *label = json_string_value(json_object_get(labels, key));
        model->labels[i] = label ? arena_printf(&model->memory, "%s", label)
                                 : arena_printf(&model->memory, "LABEL_%zu", i);
    }
}

void heads_choose(const Family *family, const json_t *config, WeightSource *source, Model *model) {
    const HeadRow *head = choose(family, config, source, model);
    if (!head)
        return;
    source->tables[1] = head->tensors;
    describe(head, config, source, &model->arch);
    if (head->kind == HEAD_SEQUENCE && has_span_tags(config))
        folder_warn(model, "it is served as a classifier of rows, but its labels look like those "
                           "of tokens. Check `architectures` in config.json.");
}
