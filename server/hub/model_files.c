#include "server/hub/model_files.h"

#include <ctype.h>

#include "core/base/size.h"
#include "core/families/trained.h"

enum { MAX_MODULES = 32 };

static const struct {
    const char *name;
    const char *unless; /* a file that makes this one needless */
} SETTINGS[] = {
    {"generation_config.json"},
    {"tokenizer.json"},
    {"tokenizer_config.json"},
    {"special_tokens_map.json"},
    {"added_tokens.json"},
    {"vocab.txt", "tokenizer.json"},
    {"vocab.json", "tokenizer.json"},
    {"merges.txt", "tokenizer.json"},
    {"source.spm", "tokenizer.json"},
    {"target.spm", "tokenizer.json"},
    {"modules.json"},
    {"sentence_bert_config.json"},
};

/* For the names that a repository's own files give, which also reach the terminal. */
static bool visit_named(const HubCache *cache, FileVisitor visitor, const char *name,
                        const char *origin, Error *error) {
    bool ok = path_is_inside(name);
    for (const char *c = name; ok && *c; c++)
        ok = isprint((unsigned char)*c);
    if (!ok)
        return error_invalid(error, "invalid_checkpoint", NULL,
                             "%s: %s names \"%.200s\", which is not a plain path inside "
                             "the model's folder. Use another model or revision.",
                             cache->repository, origin, name);
    return visitor.visit(visitor.context, name, error);
}

/* A sentence-transformers model lists the steps of its pipeline, each with a folder. */
static bool visit_modules(const HubCache *cache, FileVisitor visitor, Error *error) {
    json_t *modules = file_read_json(cache_file(cache, "modules.json").text, error);
    bool ok = modules != NULL;
    if (json_array_size(modules) > MAX_MODULES)
        ok = error_invalid(error, "invalid_checkpoint", NULL,
                           "%s: modules.json lists more than %d modules. Use another model.",
                           cache->repository, MAX_MODULES);
    for (size_t i = 0; ok && i < json_array_size(modules); i++) {
        const char *folder = json_string_value(json_object_get(json_array_get(modules, i), "path"));
        if (folder && *folder)
            ok = visit_named(cache, visitor, path_join(folder, MODEL_CONFIG).text, "modules.json",
                             error);
    }
    json_decref(modules);
    return ok;
}

static bool is_trained_here(const HubCache *cache) {
    json_t *config = file_read_json(cache_file(cache, MODEL_CONFIG).text, &(Error){0});
    bool is_ours = trained_is_config(config);
    json_decref(config);
    return is_ours;
}

bool model_files_visit_settings(const HubCache *cache, FileVisitor visitor, Error *error) {
    for (size_t i = 0; i < COUNT_OF(SETTINGS); i++) {
        if (SETTINGS[i].unless && cache_has(cache, SETTINGS[i].unless))
            continue;
        if (!visitor.visit(visitor.context, SETTINGS[i].name, error))
            return false;
    }
    if (is_trained_here(cache))
        return visitor.visit(visitor.context, TRAINED_TARGET_TOKENIZER, error);
    return !cache_has(cache, "modules.json") || visit_modules(cache, visitor, error);
}

static bool visit_shard(const HubCache *cache, FileVisitor visitor, const char *name,
                        Error *error) {
    if (!visit_named(cache, visitor, name, CHECKPOINT_INDEX, error))
        return false;
    if (!cache_has(cache, name))
        return error_set(error, ERROR_NOT_FOUND, "file_not_found", NULL,
                         "%s lacks %.200s, which its " CHECKPOINT_INDEX " lists. Use "
                         "another revision.",
                         cache->repository, name);
    return true;
}

static bool visit_shards(const HubCache *cache, FileVisitor visitor, Error *error) {
    json_t *map = checkpoint_read_index(cache_file(cache, CHECKPOINT_INDEX).text, error);
    json_t *seen = json_object();
    bool ok = map && (seen || error_no_memory(error));
    for (void *at = json_object_iter(map); ok && at; at = json_object_iter_next(map, at)) {
        const char *name = json_string_value(json_object_iter_value(at));
        if (!json_object_get(seen, name))
            ok = visit_shard(cache, visitor, name, error) &&
                 (json_object_set_new(seen, name, json_true()) == 0 || error_no_memory(error));
    }
    json_decref(seen);
    json_decref(map);
    return ok;
}

bool model_files_visit_weights(const HubCache *cache, FileVisitor visitor, Error *error) {
    if (!visitor.visit(visitor.context, CHECKPOINT_WEIGHTS, error))
        return false;
    if (cache_has(cache, CHECKPOINT_WEIGHTS))
        return true;
    if (!visitor.visit(visitor.context, CHECKPOINT_INDEX, error))
        return false;
    if (cache_has(cache, CHECKPOINT_INDEX))
        return visit_shards(cache, visitor, error);
    return error_set(error, ERROR_NOT_FOUND, "file_not_found", NULL,
                     "%s has no " CHECKPOINT_WEIGHTS ", and a pickle (pytorch_model.bin) is "
                     "never read because it can run code. " CHECKPOINT_CONVERSION,
                     cache->repository);
}
