#include "server/hub/model_files.h"

#include <ctype.h>
#include <stdio.h>

#include "core/base/size.h"
#include "core/families/folder.h"
#include "core/families/trained.h"
#include "core/io/checkpoint.h"

enum { MAX_MODULES = 32 };

/* Of a Transformer's folder, in the order of asking. All are optional. */
static const struct {
    const char *name;
    const char *unless; /* a file that makes this one needless */
    const char *beside; /* a file without which it means nothing */
    bool is_rare;       /* and Python's tokenizers leave no mark of its absence */
} SETTINGS[] = {
    {MODEL_CONFIG},
    {MODEL_ADAPTER},
    {MODEL_MODULES},
    {"config_sentence_transformers.json", .beside = MODEL_MODULES},
    {"sentence_bert_config.json"},
    {"generation_config.json"},
    {"tokenizer.json"},
    {"tokenizer_config.json"},
    {"special_tokens_map.json"},
    {"added_tokens.json"},
    {"chat_template.jinja", .beside = "tokenizer_config.json"},
    {"additional_chat_templates/tool_use.jinja", .beside = "chat_template.jinja", .is_rare = true},
    {"chat_template.json", .unless = "chat_template.jinja", .beside = "tokenizer_config.json",
     .is_rare = true},
    {"vocab.txt", .unless = "tokenizer.json"},
    {"vocab.json", .unless = "tokenizer.json"},
    {"merges.txt", .unless = "tokenizer.json"},
    {"spiece.model", .unless = "tokenizer.json"},
    {"sentencepiece.bpe.model", .unless = "tokenizer.json"},
    {"tokenizer.model", .unless = "tokenizer.json"},
    {"source.spm", .unless = "tokenizer.json"},
    {"target.spm", .unless = "tokenizer.json"},
    {"target_vocab.json", .beside = "target.spm"},
};

/* The forms that weights take, the preferred first. */
static const char *const WEIGHTS[] = {CHECKPOINT_WEIGHTS, CHECKPOINT_INDEX, "pytorch_model.bin",
                                      "pytorch_model.bin.index.json", NULL};
static const char *const ADAPTER_WEIGHTS[] = {"adapter_model.safetensors", "adapter_model.bin",
                                              NULL};

/* `folder` is "" for the top of the repository. */
static Path name_in(const char *folder, const char *name) {
    Path path = path_join(folder, name);
    if (!*folder)
        snprintf(path.text, sizeof path.text, "%s", name);
    return path;
}

static bool has(const FileWalk *walk, const char *folder, const char *name) {
    return cache_has(walk->cache, name_in(folder, name).text);
}

static bool visit(const FileWalk *walk, const char *folder, const char *name, Error *error) {
    return walk->visit(walk->context, name_in(folder, name).text, error);
}

/* For the names that a repository's own files give, which also reach the terminal. */
static bool check_name(const FileWalk *walk, const char *name, const char *origin, Error *error) {
    bool ok = path_is_inside(name);
    for (const char *c = name; ok && *c; c++)
        ok = isprint((unsigned char)*c);
    return ok || error_invalid(error, "invalid_checkpoint", NULL,
                               "%s: %s names \"%.200s\", which is not a plain path inside "
                               "the model's folder. Use another model or revision.",
                               walk->cache->repository, origin, name);
}

static bool visit_shards(const FileWalk *walk, const char *folder, const char *index,
                         Error *error) {
    json_t *map =
        checkpoint_read_index(cache_file(walk->cache, name_in(folder, index).text).text, error);
    json_t *seen = json_object();
    bool ok = map && (seen || error_no_memory(error));
    for (void *at = json_object_iter(map); ok && at; at = json_object_iter_next(map, at)) {
        const char *name = json_string_value(json_object_iter_value(at));
        if (json_object_get(seen, name))
            continue;
        ok = check_name(walk, name, index, error) && visit(walk, folder, name, error) &&
             (json_object_set_new(seen, name, json_true()) == 0 || error_no_memory(error));
        if (ok && !has(walk, folder, name))
            ok = error_set(error, ERROR_NOT_FOUND, "file_not_found", NULL,
                           "%s lacks %.200s, which its %s lists. Use another revision.",
                           walk->cache->repository, name, index);
    }
    json_decref(seen);
    json_decref(map);
    return ok;
}

/* Stops at the first of the forms that the folder has, and then sets *is_found. */
static bool visit_weights(const FileWalk *walk, const char *folder, const char *const *forms,
                          bool *is_found, Error *error) {
    const char *const *cached = forms;
    while (*cached && !has(walk, folder, *cached))
        cached++;
    for (const char *const *form = walk->keeps_format && *cached ? cached : forms; *form; form++) {
        if (!visit(walk, folder, *form, error))
            return false;
        if (has(walk, folder, *form)) {
            *is_found = true;
            return !text_ends_with(*form, ".index.json") ||
                   visit_shards(walk, folder, *form, error);
        }
    }
    return true;
}

/* What only config.json can show to be needed. */
static bool visit_own_tokenizer(const FileWalk *walk, const char *folder, Error *error) {
    /* Marian's tokenizer prefers these to a tokenizer.json. */
    static const char *const marian[] = {"source.spm", "target.spm", "vocab.json",
                                         "target_vocab.json"};
    json_t *config = file_read_json(
        cache_file(walk->cache, name_in(folder, MODEL_CONFIG).text).text, &(Error){0});
    const char *type = json_string_value(json_object_get(config, "model_type"));
    bool is_trained_here = trained_is_config(config),
         is_marian = type && strcmp(type, "marian") == 0;
    json_decref(config);
    if (is_marian && !walk->skips_rare && has(walk, folder, "tokenizer.json"))
        for (size_t i = 0; i < COUNT_OF(marian); i++)
            if (!visit(walk, folder, marian[i], error))
                return false;
    return !is_trained_here || visit(walk, folder, TRAINED_TARGET_TOKENIZER, error);
}

static bool visit_settings(const FileWalk *walk, const char *folder, Error *error) {
    for (size_t i = 0; i < COUNT_OF(SETTINGS); i++) {
        bool is_needless = (SETTINGS[i].unless && has(walk, folder, SETTINGS[i].unless)) ||
                           (SETTINGS[i].beside && !has(walk, folder, SETTINGS[i].beside)) ||
                           (SETTINGS[i].is_rare && walk->skips_rare);
        if (!is_needless && !visit(walk, folder, SETTINGS[i].name, error))
            return false;
    }
    for (const char *const *name = SENTENCE_SETTINGS_FILES;
         name[1] && has(walk, "", MODEL_MODULES) && !has(walk, folder, *name); name++)
        if (!visit(walk, folder, name[1], error)) /* the next, older spelling */
            return false;
    return visit_own_tokenizer(walk, folder, error);
}

static bool visit_network(FileWalk *walk, const char *folder, Error *error) {
    return (!has(walk, folder, MODEL_ADAPTER) ||
            visit_weights(walk, folder, ADAPTER_WEIGHTS, &walk->has_weights, error)) &&
           (!has(walk, folder, MODEL_CONFIG) ||
            visit_weights(walk, folder, WEIGHTS, &walk->has_weights, error));
}

static bool visit_module(FileWalk *walk, const char *folder, const char *type, Error *error) {
    if (text_ends_with(type, ".Transformer"))
        return visit_settings(walk, folder, error) && visit_network(walk, folder, error);
    if (!visit(walk, folder, MODEL_CONFIG, error))
        return false;
    bool has_none = !has(walk, folder, MODEL_CONFIG) || text_ends_with(type, ".Pooling") ||
                    text_ends_with(type, ".Normalize");
    return has_none || visit_weights(walk, folder, WEIGHTS, &(bool){false}, error);
}

/* A sentence-transformers model lists the steps of its pipeline, each with a folder. */
static bool visit_modules(FileWalk *walk, Error *error) {
    json_t *modules = file_read_json(cache_file(walk->cache, MODEL_MODULES).text, error);
    bool ok = modules != NULL;
    if (json_array_size(modules) > MAX_MODULES)
        ok = error_invalid(error, "invalid_checkpoint", NULL,
                           "%s: modules.json lists more than %d modules. Use another model.",
                           walk->cache->repository, MAX_MODULES);
    for (size_t i = 0; ok && i < json_array_size(modules); i++) {
        const json_t *module = json_array_get(modules, i);
        const char *folder = json_string_value(json_object_get(module, "path"));
        const char *type = json_string_value(json_object_get(module, "type"));
        if (folder && *folder && strcmp(folder, ".") != 0)
            ok = check_name(walk, folder, MODEL_MODULES, error) &&
                 visit_module(walk, folder, type ? type : "", error);
    }
    json_decref(modules);
    return ok;
}

bool model_files_walk(FileWalk *walk, Error *error) {
    /* With a Transformer in a folder of its own, weights at the top are not the pipeline's. */
    return visit_settings(walk, "", error) &&
           (!has(walk, "", MODEL_MODULES) || visit_modules(walk, error)) &&
           (walk->has_weights || visit_network(walk, "", error));
}
