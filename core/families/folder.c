
#include <stdio.h>
#include <stdlib.h>

#include "core/base/size.h"
#include "core/families/family.h"
#include "core/families/folder.h"
#include "core/families/trained.h"
#include "core/io/file.h"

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

/* The tensors decide. Two heads can share names, and then `architectures` breaks the tie. */
static const HeadRow *choose_head(const Family *family, const json_t *config,
                                  const WeightSource *source, const Arch *arch) {
    const char *named =
        json_string_value(json_array_get(json_object_get(config, "architectures"), 0));
    const HeadRow *chosen = NULL;
    for (const HeadRow *head = family->heads; head->kind != HEAD_NONE; head++)
        if (is_stored(head, *source, arch) &&
            (!chosen || (named && text_ends_with(named, head->class_suffix))))
            chosen = head;
    return chosen;
}

static void describe_head(const HeadRow *head, const json_t *config, const WeightSource *source,
                          Arch *arch) {
    const StoredTensor *weight = find_head_part(source, arch, ROLE_HEAD, false);
    const char *problem = json_string_value(json_object_get(config, "problem_type"));
    arch->head.kind = head->kind;
    arch->head.n_outputs = arch_vocab_size(arch, arch_last_stack(arch));
    if (head->kind != HEAD_VOCABULARY) /* a wrong shape is reported when the tensor is loaded */
        arch->head.n_outputs = weight->shape.rank == 2 ? size_max(weight->shape.dims[0], 1) : 1;
    arch->head.transform =
        head->transform_follows_model ? arch->layers[0].activation : head->transform;
    arch->head.has_norm = head->has_norm;
    arch->head.has_bias = !head->may_lack_bias || find_head_part(source, arch, ROLE_HEAD, true);
    arch->head.pick = head->pick;
    arch->head.is_regression =
        head->kind == HEAD_SEQUENCE && problem && !strcmp(problem, "regression");
    arch->head.is_multi_label =
        head->kind == HEAD_SEQUENCE &&
        (arch->head.n_outputs == 1 || (problem && !strcmp(problem, "multi_label_classification")));
}

static void read_labels(const json_t *config, Model *model) {
    HeadKind kind = model->arch.head.kind;
    if (kind != HEAD_SEQUENCE && kind != HEAD_TOKEN)
        return;
    model->labels = ARENA_NEW(&model->memory, const char *, model->arch.head.n_outputs);
    for (size_t i = 0; model->labels && i < model->arch.head.n_outputs; i++) {
        char key[24];
        snprintf(key, sizeof key, "%zu", i);
        const char *label =
            json_string_value(json_object_get(json_object_get(config, "id2label"), key));
        model->labels[i] = label ? arena_printf(&model->memory, "%s", label)
                                 : arena_printf(&model->memory, "LABEL_%zu", i);
    }
}

static bool read_network(Run *run, const char *folder, const char *config_path,
                         const json_t *config, Model *model) {
    Error *error = &run->error;
    const Family *family = family_read_config(config, &model->arch, &model->memory, error);
    if (!family) {
        error_add_context(error, "%s", config_path);
        return false;
    }
    model->family = arena_printf(&model->memory, "%s",
                                 json_string_value(json_object_get(config, "model_type")));
    Checkpoint *checkpoint = checkpoint_open(folder, error);
    if (!checkpoint)
        return false;

    WeightSource source = {.tables = {family->tensors},
                           .prefixes = {family->prefixes[0], family->prefixes[1]}};
    source.tensors = checkpoint_tensors(checkpoint, &source.n_tensors);
    const HeadRow *head = choose_head(family, config, &source, &model->arch);
    if (head) {
        source.tables[1] = head->tensors;
        describe_head(head, config, &source, &model->arch);
    }
    if (weights_load(run, &model->memory, model, &source))
        read_labels(config, model);
    checkpoint_close(checkpoint);
    return run_ok(run);
}

static bool read_tokenizers(const char *folder, Model *model, Error *error) {
    if (!tokenizer_exists(folder))
        return true;
    model->tokenizer = tokenizer_load(folder, error);
    return model->tokenizer && (!tokenizer_has_target(model->tokenizer) ||
                                (model->target_tokenizer = tokenizer_load_target(folder, error)));
}

/* The tokenizer goes first, so that the memory its JSON takes is free again for the weights. */
static bool read_published(Run *run, const char *folder, const char *config_path,
                           const json_t *config, Model *model) {
    return sentence_read_pipeline(folder, model, &run->error) &&
           read_tokenizers(folder, model, &run->error) &&
           read_network(run, folder, config_path, config, model);
}

static bool read_folder(Run *run, const char *folder, Model *model) {
    Path path = path_join(folder, "config.json");
    json_t *config = file_read_json(path.text, &run->error);
    bool ok = config &&
              (trained_is_config(config) ? trained_read_folder(run, folder, config, model)
                                         : read_published(run, folder, path.text, config, model)) &&
              generation_settings_read(folder, config, model, &run->error);
    json_decref(config);
    return ok;
}

/* From `embedded` if there is one, else from `folder`. */
static Model *load(const EmbeddedFolder *embedded, const char *folder, Pool *pool, Error *error) {
    Model *model = calloc(1, sizeof *model);
    if (!model) {
        error_no_memory(error);
        return NULL;
    }
    Run run;
    run_start(&run, &(RunOptions){.pool = pool});
    model->memory = (Arena){.error = &run.error, .least_block = embedded ? 0 : 32 * MIB};
    bool ok =
        embedded ? trained_read_embedded(&run, embedded, model) : read_folder(&run, folder, model);
    model->memory.error = NULL; /* nothing more is allocated */
    error_pass_on(error, &run.error);
    run_finish(&run);
    if (ok)
        return model;
    folder_unload(model);
    return NULL;
}

Model *folder_load(const char *folder, Pool *pool, Error *error) {
    return load(NULL, folder, pool, error);
}

Model *folder_load_embedded(const EmbeddedFolder *folder, Error *error) {
    return load(folder, NULL, NULL, error);
}

void folder_unload(Model *model) {
    if (!model)
        return;
    tokenizer_free(model->tokenizer);
    tokenizer_free(model->target_tokenizer);
    arena_free(&model->memory);
    free(model);
}
