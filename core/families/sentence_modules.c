/* modules.json, and the modules after the Transformer: each has a folder with a config.json. */
#include <stdio.h>

#include "core/base/size.h"
#include "core/families/family.h"
#include "core/families/sentence.h"

typedef struct {
    Run *run;
    Model *model;
    Path folder, config_path;
    const json_t *config; /* NULL if the module needs none, and has none */
} Module;

/* Older files have a flag for each mode, joined in this order. Newer ones list `pooling_mode`. */
static const struct {
    const char *flag, *name;
    PoolMode mode;
} MODES[] = {
    {"pooling_mode_cls_token", "cls", POOL_FIRST},
    {"pooling_mode_max_tokens", "max", POOL_MAX},
    {"pooling_mode_mean_tokens", "mean", POOL_MEAN},
    {"pooling_mode_mean_sqrt_len_tokens", "mean_sqrt_len_tokens", POOL_MEAN_SQRT},
    {"pooling_mode_weightedmean_tokens", "weightedmean", POOL_WEIGHTED},
    {"pooling_mode_lasttoken", "lasttoken", POOL_LAST},
};

/* Classes of torch.nn. */
static const struct {
    const char *name;
    Activation activation;
} ACTIVATIONS[] = {
    {".Identity", ACTIVATION_NONE}, {".Tanh", ACTIVATION_TANH}, {".ReLU", ACTIVATION_RELU},
    {".GELU", ACTIVATION_GELU},     {".SiLU", ACTIVATION_SILU},
};

/* A module could also read and write the vectors of tokens. */
static const KeyRow FEATURE_KEYS[] = {
    {"module_input_name", KEY_FIXED, .only = "\"sentence_embedding\""},
    {"module_output_name", KEY_FIXED, .only = "\"sentence_embedding\""},
    {0},
};

static bool read_keys(const Module *module, const KeyRow *keys, void *into) {
    if (family_read_keys(module->config, keys, into, &module->run->error))
        return true;
    error_add_context(&module->run->error, "%s", module->config_path.text);
    return false;
}

static bool refuse_key(const Module *module, const char *key, const char *supported) {
    family_refuse(key, json_object_get(module->config, key), supported, &module->run->error);
    error_add_context(&module->run->error, "%s", module->config_path.text);
    return false;
}

static bool add_mode(Pooling *pooling, const json_t *name) {
    for (size_t i = 0; json_is_string(name) && i < COUNT_OF(MODES); i++) {
        if (strcmp(json_string_value(name), MODES[i].name) == 0 &&
            pooling->n_modes < COUNT_OF(pooling->modes)) {
            pooling->modes[pooling->n_modes++] = MODES[i].mode;
            return true;
        }
    }
    return false;
}

static bool read_pooling(const Module *module) {
    Pooling *pooling = &module->model->pooling;
    if (pooling->n_modes || pooling->n_steps)
        return run_invalid(module->run, "unsupported_setting", NULL,
                           "%s: attnd implements one Pooling module, right after the Transformer. "
                           "Correct the order in modules.json.",
                           module->folder.text);
    const json_t *named = json_object_get(module->config, "pooling_mode");
    named = json_is_null(named) ? NULL : named;
    bool ok = !named || json_array_size(named) || add_mode(pooling, named);
    for (size_t i = 0; ok && i < json_array_size(named); i++)
        ok = add_mode(pooling, json_array_get(named, i));
    if (!ok)
        return refuse_key(module, "pooling_mode",
                          "cls, max, mean, mean_sqrt_len_tokens, weightedmean and lasttoken");
    for (size_t i = 0; !named && i < COUNT_OF(MODES); i++)
        if (json_is_true(json_object_get(module->config, MODES[i].flag)))
            pooling->modes[pooling->n_modes++] = MODES[i].mode;
    if (pooling->n_modes == 0)
        pooling->modes[pooling->n_modes++] = POOL_MEAN;
    bool includes_prompt = true;
    ok = read_keys(module, (KeyRow[]){{"include_prompt", KEY_BOOL}, {0}}, &includes_prompt);
    pooling->skips_prompt = !includes_prompt;
    return ok;
}

/* The next step, which keeps the width unless the caller changes it. */
static PoolStep *add_step(const Module *module, PoolStepKind kind) {
    Pooling *pooling = &module->model->pooling;
    size_t width = model_pooled_width(module->model);
    PoolStep *step = &pooling->steps[pooling->n_steps++];
    *step = (PoolStep){.kind = kind, .width = width};
    return step;
}

static bool load(const Module *module, const Param *params, size_t n_params) {
    static const TensorRow rows[] = {{ROLE_HEAD, "linear.*"},
                                     {ROLE_HEAD_TRANSFORM, "residual.*"},
                                     {ROLE_HEAD_NORM, "norm.*"},
                                     {0}};
    Checkpoint *checkpoint = checkpoint_open(module->folder.text, &module->run->error);
    if (!checkpoint)
        return false;
    WeightSource source = {.tables = {rows}, .is_exact = true};
    source.tensors = checkpoint_tensors(checkpoint, &source.n_tensors);
    bool ok = weights_load_more(module->run, module->model, &source, params, n_params);
    checkpoint_close(checkpoint);
    return ok;
}

static bool read_activation(const Module *module, Activation *activation) {
    const json_t *value = json_object_get(module->config, "activation_function");
    const char *name = value ? json_string_value(value) : "torch.nn.Tanh";
    for (size_t i = 0; name && i < COUNT_OF(ACTIVATIONS); i++) {
        *activation = ACTIVATIONS[i].activation;
        if (text_starts_with(name, "torch.") && text_ends_with(name, ACTIVATIONS[i].name))
            return true;
    }
    return refuse_key(module, "activation_function", "torch's Identity, Tanh, ReLU, GELU and SiLU");
}

static bool read_dense(const Module *module) {
    PoolStep *step = add_step(module, POOL_DENSE);
    size_t n_in = step->width, n_params = 0;
    bool has_bias = true;
    const KeyRow keys[] = {{"out_features", KEY_SIZE, offsetof(PoolStep, width)},
                           {"use_residual", KEY_BOOL, offsetof(PoolStep, has_residual)},
                           {0}};
    if (!read_keys(module, keys, step) || !read_activation(module, &step->activation) ||
        !read_keys(module, (KeyRow[]){{"bias", KEY_BOOL}, {0}}, &has_bias))
        return false;
    Param params[3];
    params[n_params++] =
        (Param){ROLE_HEAD, .n_rows = step->width, .n_cols = n_in, .matrix = &step->linear.weight};
    if (has_bias)
        params[n_params++] = (Param){ROLE_HEAD, .is_bias = true, .n_rows = step->width, .n_cols = 1,
                                     .vector = &step->linear.bias};
    if (step->has_residual && step->width != n_in)
        params[n_params++] = (Param){ROLE_HEAD_TRANSFORM, .n_rows = step->width, .n_cols = n_in,
                                     .matrix = &step->shortcut.weight};
    return load(module, params, n_params);
}

static bool read_layer_norm(const Module *module) {
    PoolStep *step = add_step(module, POOL_LAYER_NORM);
    step->norm = (Norm){NORM_LAYER, .eps = 1e-5F};
    const Param params[] = {
        {ROLE_HEAD_NORM, .n_rows = step->width, .n_cols = 1, .vector = &step->norm.weight},
        {ROLE_HEAD_NORM, .is_bias = true, .n_rows = step->width, .n_cols = 1,
         .vector = &step->norm.bias},
    };
    return load(module, params, COUNT_OF(params));
}

static bool read_normalize(const Module *module) {
    add_step(module, POOL_NORMALIZE);
    return true;
}

typedef struct {
    const char *name; /* how its `type` ends: the packages before it change with the version */
    bool (*read)(const Module *module);
    bool needs_config;
} ModuleKind;

static const ModuleKind KINDS[] = {
    {".Transformer"},
    {".Dropout"},
    {".Pooling", read_pooling, .needs_config = true},
    {".Dense", read_dense, .needs_config = true},
    {".LayerNorm", read_layer_norm},
    {".Normalize", read_normalize},
};
static const ModuleKind *const TRANSFORMER = &KINDS[0];

/* The kind and the folder of an entry of modules.json. */
static const ModuleKind *locate(const char *top, const json_t *entry, Path *folder, Error *error) {
    const char *type = json_string_value(json_object_get(entry, "type"));
    const char *path = json_string_value(json_object_get(entry, "path"));
    type = type ? type : "";
    bool is_top = !path || !*path || strcmp(path, ".") == 0;
    for (const ModuleKind *kind = KINDS; kind < KINDS + COUNT_OF(KINDS); kind++) {
        if (!text_starts_with(type, "sentence_transformers.") || !text_ends_with(type, kind->name))
            continue;
        *folder = path_join(top, is_top ? "" : path);
        if (is_top)
            folder->text[strnlen(folder->text, strlen(top))] = '\0';
        if (is_top ? !kind->needs_config : path_is_inside(path))
            return kind;
        error_invalid(error, "invalid_config", NULL,
                      "%s: the %s module's `path` must name a folder inside the model's folder, "
                      "such as \"1_Pooling\". Correct it.",
                      path_join(top, "modules.json").text, kind->name + 1);
        return NULL;
    }
    error_invalid(error, "unsupported_setting", NULL,
                  "%s: module \"%.120s\" is not implemented; attnd has sentence-transformers' own "
                  "Transformer, Pooling, Dense, LayerNorm, Dropout and Normalize. To serve the "
                  "Transformer alone, use a copy of the folder without this file.",
                  path_join(top, "modules.json").text, type);
    return NULL;
}

/* NULL with no error if the folder has no such file. */
static json_t *read_list(const char *top, Error *error) {
    Path path = path_join(top, "modules.json");
    json_t *list = file_exists(path.text) ? file_read_json(path.text, error) : NULL;
    if (list && !json_is_array(list))
        error_invalid(error, "invalid_config", NULL,
                      "%s: expected a list of modules. Download or save it again.", path.text);
    return list;
}

bool sentence_find_transformer(const char *top, Path *transformer, Error *error) {
    snprintf(transformer->text, sizeof transformer->text, "%s", top);
    json_t *list = read_list(top, error);
    for (size_t i = 0; i < json_array_size(list); i++) {
        Path folder;
        if (locate(top, json_array_get(list, i), &folder, error) != TRANSFORMER)
            continue;
        *transformer = folder;
        if (i > 0)
            error_invalid(error, "unsupported_setting", NULL,
                          "%s: attnd implements a Transformer only as the first module. Use "
                          "another model.",
                          path_join(top, "modules.json").text);
    }
    json_decref(list);
    return error->kind == ERROR_NONE;
}

bool sentence_read_modules(Run *run, const char *top, Model *model) {
    json_t *list = read_list(top, &run->error);
    model->pooling.steps = ARENA_NEW(&model->memory, PoolStep, json_array_size(list));
    for (size_t i = 0; i < json_array_size(list) && run_ok(run); i++) {
        Module module = {.run = run, .model = model};
        const ModuleKind *kind = locate(top, json_array_get(list, i), &module.folder, &run->error);
        if (!kind || !kind->read)
            continue;
        module.config_path = path_join(module.folder.text, "config.json");
        json_t *config = kind->needs_config || file_exists(module.config_path.text)
                             ? file_read_json(module.config_path.text, &run->error)
                             : NULL;
        module.config = config;
        if (run_ok(run) && read_keys(&module, FEATURE_KEYS, &module))
            kind->read(&module);
        json_decref(config);
    }
    json_decref(list);
    return run_ok(run);
}
