#include "core/families/folder.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/base/size.h"
#include "core/chat/chat.h"
#include "core/families/heads.h"
#include "core/families/lora.h"
#include "core/families/sentence.h"
#include "core/families/tensors.h"
#include "core/families/trained.h"

/* Where the parts of a published model are. Most folders hold all of them at the top. */
typedef struct {
    const char *top;
    const char *transformer; /* the top, or the folder that modules.json gives it */
    const char *base;        /* the same, unless that holds only an adapter */
    Path config_path;
    json_t *config;
    Lora *lora; /* or NULL */
} Parts;

void folder_warn(Model *model, const char *format, ...) {
    Error line = {0};
    char text[sizeof line.message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    error_record(&line, ERROR_INVALID, "warning", NULL, "%s", text);
    assert(model->n_warnings < COUNT_OF(model->warnings));
    model->warnings[model->n_warnings++] = arena_printf(&model->memory, "%s", line.message);
}

static bool has(const char *folder, const char *name) {
    return file_exists(path_join(folder, name).text);
}

static bool needs_base(const char *folder) {
    static const char *const weights[] = {CHECKPOINT_WEIGHTS, CHECKPOINT_INDEX, "pytorch_model.bin",
                                          "pytorch_model.bin.index.json"};
    for (size_t i = 0; i < COUNT_OF(weights) && has(folder, "config.json"); i++)
        if (has(folder, weights[i]))
            return false;
    return has(folder, LORA_CONFIG);
}

bool folder_find_base(const char *folder, Path *source, Error *error) {
    Path transformer;
    *source->text = '\0';
    /* A fault in modules.json is for folder_load to report. */
    return !sentence_find_transformer(folder, &transformer, &(Error){0}) ||
           !needs_base(transformer.text) || lora_find_base(transformer.text, source, error);
}

static const Family *read_architecture(const Parts *parts, Model *model, Error *error) {
    static const KeyRow file_keys[] = {
        {"transformers_weights", KEY_FIXED, .only = "\"" CHECKPOINT_WEIGHTS "\""}, {0}};
    const Family *family = family_read_config(parts->config, &model->arch, &model->memory, error);
    if (!family || !family_read_keys(parts->config, file_keys, model, error)) {
        error_add_context(error, "%s", parts->config_path.text);
        return NULL;
    }
    model->family = arena_printf(&model->memory, "%s",
                                 json_string_value(json_object_get(parts->config, "model_type")));
    return family;
}

static bool read_weights(Run *run, const Parts *parts, const Family *family,
                         const Checkpoint *checkpoint, Model *model) {
    WeightSource source = {.tables = {family->tensors}};
    memcpy(source.prefixes, family->prefixes, sizeof source.prefixes);
    source.tensors = checkpoint_tensors(checkpoint, &source.n_tensors);
    if (!tensors_unwrap(run, &model->arch, &source) ||
        (parts->lora && !lora_attach(run, parts->lora, family, &model->arch, &source)))
        return false;
    model->arch.positions.is_stored =
        model->arch.positions.kind == POSITIONS_SINUSOIDAL &&
        weights_find(&source, &model->arch, &(Param){.role = ROLE_POSITIONS});
    heads_choose(family, parts->config, &source, model);
    source.is_used = ARENA_NEW(&run->scratch, bool, source.n_tensors);
    if (!run_ok(run) || (parts->lora && !lora_check_head(run, parts->lora, &model->arch)) ||
        !weights_load(run, &model->memory, model, &source))
        return false;
    heads_read_labels(parts->config, model);
    return tensors_account(run, &source, json_object_get(parts->config, "auto_map"), model);
}

static bool read_network(Run *run, const Parts *parts, Model *model) {
    const Family *family = read_architecture(parts, model, &run->error);
    Checkpoint *checkpoint = family ? checkpoint_open(parts->base, &run->error) : NULL;
    bool ok = checkpoint && read_weights(run, parts, family, checkpoint, model);
    checkpoint_close(checkpoint);
    return ok;
}

static bool read_tokenizers(const char *folder, Model *model, Error *error) {
    if (!tokenizer_exists(folder))
        return true;
    model->tokenizer = tokenizer_load(folder, error);
    if (model->tokenizer && tokenizer_unknown_class(model->tokenizer))
        folder_warn(model,
                    "its `tokenizer_class`, \"%s\", is not implemented, so tokenizer.json runs as "
                    "it is. Compare /v1/tokenize with transformers, or send ids.",
                    tokenizer_unknown_class(model->tokenizer));
    return model->tokenizer && chat_load(folder, &model->chat, error) &&
           (!tokenizer_has_target(model->tokenizer) ||
            (model->target_tokenizer = tokenizer_load_target(folder, error)));
}

/* The tokenizer goes first, so that the memory its JSON takes is free again for the weights. */
static bool read_published(Run *run, Parts *parts, Model *model) {
    const char *own = parts->transformer;
    return (!has(own, LORA_CONFIG) || (parts->lora = lora_open(run, own, parts->config))) &&
           read_tokenizers(tokenizer_exists(own) ? own : parts->base, model, &run->error) &&
           read_network(run, parts, model) &&
           sentence_read(run, parts->top, own, parts->config, model);
}

static bool check_base(Run *run, const char *adapter, const char *base) {
    if (!base)
        return run_invalid(run, "missing_base", NULL,
                           "%s holds an adapter, and its base was not given.", adapter);
    return !has(base, LORA_CONFIG) ||
           run_invalid(run, "unsupported_setting", NULL,
                       "%s: `base_model_name_or_path` leads to %s, which has an adapter too. Merge "
                       "that one first, with peft's merge_and_unload.",
                       path_join(adapter, LORA_CONFIG).text, base);
}

static bool read_folder(Run *run, const char *folder, const char *base, Model *model) {
    Path own;
    if (!sentence_find_transformer(folder, &own, &run->error))
        return false;
    if (!needs_base(own.text))
        base = own.text;
    else if (!check_base(run, own.text, base))
        return false;
    /* An adapter may come with a config of its own, as for its labels. */
    Parts parts = {.top = folder,
                   .transformer = own.text,
                   .base = base,
                   .config_path =
                       path_join(has(own.text, "config.json") ? own.text : base, "config.json")};
    json_t *config = parts.config = file_read_json(parts.config_path.text, &run->error);
    bool is_trained = config && trained_is_config(config) && !has(own.text, LORA_CONFIG);
    bool ok = config &&
              (is_trained ? trained_read_folder(run, base, config, model)
                          : read_published(run, &parts, model)) &&
              generation_settings_read(base, config, model, &run->error);
    lora_close(parts.lora);
    json_decref(config);
    return ok;
}

/* From `embedded` if there is one, else from `folder`. */
static Model *load(const EmbeddedFolder *embedded, const char *folder, const char *base,
                   bool is_quantized, Pool *pool, Error *error) {
    Model *model = calloc(1, sizeof *model);
    if (!model) {
        error_no_memory(error);
        return NULL;
    }
    Run run;
    run_start(&run, &(RunOptions){.pool = pool});
    model->is_quantized = is_quantized;
    model->memory = (Arena){.error = &run.error, .least_block = embedded ? 0 : 32 * MIB};
    bool ok = embedded ? trained_read_embedded(&run, embedded, model)
                       : read_folder(&run, folder, base, model);
    model->memory.error = NULL; /* nothing more is allocated */
    error_pass_on(error, &run.error);
    run_finish(&run);
    if (ok)
        return model;
    folder_unload(model);
    return NULL;
}

Model *folder_load(const char *folder, const char *base, Pool *pool, Error *error) {
    return load(NULL, folder, base, false, pool, error);
}

Model *folder_load_int8(const char *folder, const char *base, Pool *pool, Error *error) {
    return load(NULL, folder, base, true, pool, error);
}

Model *folder_load_embedded(const EmbeddedFolder *folder, Error *error) {
    return load(folder, NULL, NULL, false, NULL, error);
}

void folder_unload(Model *model) {
    if (!model)
        return;
    tokenizer_free(model->tokenizer);
    tokenizer_free(model->target_tokenizer);
    chat_free(model->chat);
    arena_free(&model->memory);
    free(model);
}
