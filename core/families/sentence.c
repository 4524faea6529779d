#include "core/families/sentence.h"

#include "core/base/size.h"
#include "core/families/family.h"
#include "core/families/folder.h"

#define MODALITY(output) "{\"text\":{\"method\":\"forward\",\"method_output_name\":\"" output "\"}}"

/* The Transformer module's settings. Another modality sends text through a chat template. */
static const KeyRow EMBEDDER_KEYS[] = {
    {"transformer_task", KEY_FIXED, .only = "\"feature-extraction\""},
    {"modality_config", KEY_FIXED, .only = MODALITY("last_hidden_state")},
    {"module_output_name", KEY_FIXED, .only = "\"token_embeddings\""},
    {0},
};

static const KeyRow CROSS_ENCODER_KEYS[] = {
    {"transformer_task", KEY_FIXED, .only = "\"sequence-classification\""},
    {"modality_config", KEY_FIXED, .only = MODALITY("logits")},
    {"module_output_name", KEY_FIXED, .only = "\"scores\""},
    {0},
};

static const KeyRow TRANSFORMER_KEYS[] = {
    {"processing_kwargs", KEY_FIXED, .only = "{}"},
    {"query_length", KEY_FIXED, .only = "null"},
    {"document_length", KEY_FIXED, .only = "null"},
    {"query_expansion", KEY_FIXED, .only = "null"},
    {"tokenizer_name_or_path", KEY_FIXED, .only = "null"},
    {0},
};

const char *const SENTENCE_SETTINGS_FILES[] = {
    "sentence_bert_config.json",       "sentence_roberta_config.json",
    "sentence_distilbert_config.json", "sentence_camembert_config.json",
    "sentence_albert_config.json",     "sentence_xlm-roberta_config.json",
    "sentence_xlnet_config.json",      NULL,
};

/* The tokenizer follows these, but reads only the first of those files. */
static const KeyRow TOKENIZER_KEYS[] = {
    {"do_lower_case", KEY_FIXED, .only = "false"},
    {"tokenizer_args", KEY_FIXED, .only = "{}"},
    {"processor_kwargs", KEY_FIXED, .only = "{}"},
    {0},
};

/* These go to from_pretrained, where most would override config.json. */
static bool check_overrides(const json_t *settings, Error *error) {
    static const char *const groups[] = {"model_args", "model_kwargs", "config_args",
                                         "config_kwargs"};
    static const char *const harmless[] = {"trust_remote_code", "dtype", "torch_dtype",
                                           "attn_implementation", "add_pooling_layer"};
    for (size_t i = 0; i < COUNT_OF(groups); i++) {
        const json_t *group = json_object_get(settings, groups[i]);
        size_t n_harmless = 0;
        for (size_t j = 0; j < COUNT_OF(harmless); j++)
            n_harmless += json_object_get(group, harmless[j]) != NULL;
        if (json_object_size(group) > n_harmless)
            return family_refuse(groups[i], group, "the settings in config.json", error);
    }
    return true;
}

static size_t text_limit(const json_t *settings, const Tokenizer *tokenizer) {
    json_int_t own = json_integer_value(json_object_get(settings, "max_seq_length"));
    bool is_overridden =
        json_object_get(json_object_get(settings, "tokenizer_args"), "model_max_length") ||
        json_object_get(json_object_get(settings, "processor_kwargs"), "model_max_length");
    if (own > 0 && !is_overridden)
        return (size_t)own;
    return tokenizer ? tokenizer_max_length(tokenizer) : 0;
}

static bool read_transformer(const char *folder, bool is_cross_encoder, Model *model,
                             Error *error) {
    Path path;
    size_t file = 0;
    for (; SENTENCE_SETTINGS_FILES[file]; file++) {
        path = path_join(folder, SENTENCE_SETTINGS_FILES[file]);
        if (file_exists(path.text))
            break;
    }
    json_t *settings = SENTENCE_SETTINGS_FILES[file] ? file_read_json(path.text, error) : NULL;
    if (error->kind != ERROR_NONE)
        return false;
    model->max_text_tokens = text_limit(settings, model->tokenizer);
    bool ok = family_read_keys(settings, is_cross_encoder ? CROSS_ENCODER_KEYS : EMBEDDER_KEYS,
                               model, error) &&
              family_read_keys(settings, TRANSFORMER_KEYS, model, error) &&
              (file == 0 || family_read_keys(settings, TOKENIZER_KEYS, model, error)) &&
              check_overrides(settings, error);
    if (!ok)
        error_add_context(error, "%s", path.text);
    json_decref(settings);
    return ok;
}

static bool read_prompts(const json_t *settings, Model *model, Error *error) {
    Pooling *pooling = &model->pooling;
    json_t *prompts = json_object_get(settings, "prompts"), *value;
    const json_t *chosen = json_object_get(settings, "default_prompt_name");
    const char *name;
    pooling->prompts = ARENA_NEW(&model->memory, NamedPrompt, json_object_size(prompts));
    json_object_foreach (prompts, name, value) {
        if (!json_is_string(value) && !json_is_null(value))
            return family_refuse("prompts", prompts, "strings as prompts", error);
        size_t size = json_string_length(value);
        const char *text = arena_copy(&model->memory, size ? json_string_value(value) : "", size);
        if (!text)
            return false;
        NamedPrompt *prompt = &pooling->prompts[pooling->n_prompts++];
        *prompt = (NamedPrompt){arena_printf(&model->memory, "%s", name), {text, size}};
        if (json_is_string(chosen) && strcmp(json_string_value(chosen), name) == 0)
            pooling->default_prompt = prompt;
    }
    return pooling->default_prompt || !chosen || json_is_null(chosen) ||
           family_refuse("default_prompt_name", chosen, "a name in `prompts`", error);
}

/* Its scores are /v1/forward's `logits`, which follow no prompt and precede the activation. */
static bool check_cross_encoder(const json_t *settings, Model *model, Error *error) {
    const NamedPrompt *prompt = model->pooling.default_prompt;
    if (prompt && prompt->text.size)
        return family_refuse("default_prompt_name",
                             json_object_get(settings, "default_prompt_name"),
                             "a CrossEncoder with no default prompt", error);
    const char *name = json_string_value(json_object_get(settings, "activation_fn"));
    bool is_prob = name && text_ends_with(name, ".Sigmoid") && model->arch.head.is_multi_label;
    if (name && !is_prob && !text_ends_with(name, ".Identity"))
        folder_warn(model, "its `activation_fn`, %.80s, is for the caller to apply to `logits`.",
                    name);
    return true;
}

static bool read_model_settings(const json_t *settings, bool *is_cross_encoder, Model *model,
                                Error *error) {
    static const KeyRow keys[] = {{"truncate_dim", KEY_SIZE, offsetof(Pooling, n_kept)}, {0}};
    const json_t *type = json_object_get(settings, "model_type");
    const char *name = json_is_string(type) ? json_string_value(type) : "SentenceTransformer";
    *is_cross_encoder = strcmp(name, "CrossEncoder") == 0;
    if (!*is_cross_encoder && strcmp(name, "SentenceTransformer") != 0)
        return family_refuse("model_type", type, "SentenceTransformer and CrossEncoder", error);
    return read_prompts(settings, model, error) &&
           (*is_cross_encoder ? check_cross_encoder(settings, model, error)
                              : family_read_keys(settings, keys, &model->pooling, error));
}

bool sentence_read(Run *run, const char *top, const char *transformer, const json_t *config,
                   Model *model) {
    Error *error = &run->error;
    if (!file_exists(path_join(top, "modules.json").text)) {
        /* A CrossEncoder of version 4 or 5 leaves only this sign. */
        if (json_object_get(config, "sentence_transformers"))
            model->max_text_tokens = text_limit(NULL, model->tokenizer);
        return true;
    }
    Path path = path_join(top, "config_sentence_transformers.json");
    json_t *settings = file_exists(path.text) ? file_read_json(path.text, error) : NULL;
    bool is_cross_encoder = false;
    if (run_ok(run) && !read_model_settings(settings, &is_cross_encoder, model, error))
        error_add_context(error, "%s", path.text);
    json_decref(settings);
    if (!is_cross_encoder && model->arch.targets_own_source)
        return run_invalid(run, "unsupported_setting", NULL,
                           "%s: sentence-transformers pools the decoder of a `%s`, and attnd only "
                           "an encoder. To serve the Transformer alone, use a copy of the folder "
                           "without this file.",
                           path_join(top, "modules.json").text, model->family);
    return run_ok(run) && read_transformer(transformer, is_cross_encoder, model, error) &&
           sentence_read_modules(run, top, model);
}
