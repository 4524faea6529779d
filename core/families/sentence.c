/* The pipeline that a sentence-transformers checkpoint adds to its Transformer. */
#include "core/families/folder.h"

#include "core/base/size.h"
#include "core/io/file.h"

/* Older files have a flag for each mode, and newer ones name one in `pooling_mode`. */
static const struct {
    const char *flag, *name;
    PoolMode mode;
} MODES[] = {
    {"pooling_mode_mean_tokens", "mean", POOL_MEAN},
    {"pooling_mode_cls_token", "cls", POOL_FIRST},
    {"pooling_mode_max_tokens", "max", POOL_MAX},
    {"pooling_mode_mean_sqrt_len_tokens", "mean_sqrt_len_tokens", POOL_MEAN_SQRT},
    {"pooling_mode_weightedmean_tokens", "weightedmean", POOL_WEIGHTED},
    {"pooling_mode_lasttoken", "lasttoken", POOL_LAST},
};

static bool read_pooling(const char *folder, const char *module, Pooling *pooling, Error *error) {
    Path path = path_join(path_join(folder, module).text, "config.json");
    json_t *config = file_read_json(path.text, error);
    if (!config)
        return false;
    const char *name = json_string_value(json_object_get(config, "pooling_mode"));
    size_t n_modes = 0;
    for (size_t i = 0; i < COUNT_OF(MODES); i++) {
        if (name ? strcmp(name, MODES[i].name) == 0
                 : json_is_true(json_object_get(config, MODES[i].flag))) {
            pooling->mode = MODES[i].mode;
            n_modes++;
        }
    }
    json_decref(config);
    return n_modes == 1 || error_invalid(error, "unsupported_setting", NULL,
                                         "%s: %zu known pooling modes are on, and attnd implements "
                                         "one at a time. Turn on exactly one.",
                                         path.text, n_modes);
}

static bool read_modules(const char *folder, const char *path, const json_t *modules,
                         Pooling *pooling, Error *error) {
    if (!json_is_array(modules))
        return error_invalid(error, "invalid_config", NULL,
                             "%s: expected a list of modules. Download or save it again.", path);
    size_t i;
    const json_t *module;
    json_array_foreach (modules, i, module) {
        const char *type = json_string_value(json_object_get(module, "type"));
        const char *subfolder = json_string_value(json_object_get(module, "path"));
        type = type ? type : "";
        if (text_ends_with(type, ".Normalize")) {
            pooling->normalizes = true;
        } else if (text_ends_with(type, ".Pooling")) {
            if (!subfolder || !path_is_inside(subfolder))
                return error_invalid(error, "invalid_config", NULL,
                                     "%s: the Pooling module's `path` must name a folder inside "
                                     "the model's folder, such as \"1_Pooling\". Correct it.",
                                     path);
            if (!read_pooling(folder, subfolder, pooling, error))
                return false;
        } else if (!text_ends_with(type, ".Transformer")) {
            return error_invalid(
                error, "unsupported_setting", NULL,
                "%s: module \"%.80s\" is not implemented; attnd has Transformer, "
                "Pooling and Normalize. To serve the Transformer alone, use a copy "
                "of the folder without this file.",
                path, type);
        }
    }
    return true;
}

bool sentence_read_pipeline(const char *folder, Model *model, Error *error) {
    Path path = path_join(folder, "modules.json");
    if (!file_exists(path.text))
        return true;
    json_t *modules = file_read_json(path.text, error);
    bool ok = modules && read_modules(folder, path.text, modules, &model->pooling, error);
    json_decref(modules);

    path = path_join(folder, "sentence_bert_config.json");
    if (!ok || !file_exists(path.text))
        return ok;
    json_t *config = file_read_json(path.text, error);
    json_int_t limit = json_integer_value(json_object_get(config, "max_seq_length"));
    model->max_text_tokens = limit > 0 ? (size_t)limit : 0;
    json_decref(config);
    return config != NULL;
}
