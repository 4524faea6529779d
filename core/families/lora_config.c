#include "core/families/lora_config.h"

#include <math.h>
#include <stdio.h>

#include "core/base/size.h"
#include "core/io/file.h"
#include "core/text/pipeline/pattern.h"

static const KeyRow KEYS[] = {
    {"peft_type", KEY_FIXED, .only = "\"LORA\""},
    {"r", KEY_SIZE, offsetof(LoraConfig, rank)},
    {"lora_alpha", KEY_NUMBER, offsetof(LoraConfig, alpha)},
    {"use_rslora", KEY_BOOL, offsetof(LoraConfig, is_rank_stabilized)},
    {"use_dora", KEY_BOOL, offsetof(LoraConfig, is_dora)},
    {0},
};

/* peft gains a variant with most releases, so a key in neither list must be off. */
static const char *const OTHER_KEYS[] = {
    /* These are read by themselves. */
    "base_model_name_or_path", "revision", "task_type", "auto_mapping", "rank_pattern",
    "alpha_pattern", "init_lora_weights",
    /* The stored tensors show what these chose. */
    "target_modules", "exclude_modules", "layers_to_transform", "layers_pattern", "modules_to_save",
    "bias", "lora_bias", "fan_in_fan_out",
    /* These matter only to training, or beside a key that must be off. */
    "peft_version", "inference_mode", "lora_dropout", "eva_config", "loftq_config", "corda_config",
    "astra_config", "lora_ga_config", "megatron_core", "qalora_group_size", "merge_weights",
    "runtime_config", NULL};

/* The other ways to start, such as PiSSA, also change the base. */
static const char *const PLAIN_STARTS[] = {"gaussian", "orthogonal", "eva", "mica", "nora", NULL};

static const struct {
    const char *name, *class_name;
    HeadKind head;
} TASKS[] = {
    {"CAUSAL_LM", "ForCausalLM", HEAD_VOCABULARY},
    {"SEQ_2_SEQ_LM", "ForConditionalGeneration", HEAD_VOCABULARY},
    {"SEQ_CLS", "ForSequenceClassification", HEAD_SEQUENCE},
    {"TOKEN_CLS", "ForTokenClassification", HEAD_TOKEN},
    {"QUESTION_ANS", "ForQuestionAnswering", HEAD_SPAN},
};

static bool is_among(const char *word, const char *const *words) {
    while (*words && strcmp(*words, word) != 0)
        words++;
    return *words;
}

static bool is_off(const json_t *value) {
    return json_is_null(value) || json_is_false(value) ||
           (json_is_array(value) && !json_array_size(value));
}

static bool check_other_keys(json_t *json, Error *error) {
    const char *key;
    json_t *value;
    json_object_foreach (json, key, value) {
        const KeyRow *row = KEYS;
        while (row->key && strcmp(row->key, key) != 0)
            row++;
        if (!row->key && !is_among(key, OTHER_KEYS) && !is_off(value))
            return family_refuse(key, value, "LoRA and DoRA without it", error);
    }
    value = json_object_get(json, "init_lora_weights");
    return !json_is_string(value) || is_among(json_string_value(value), PLAIN_STARTS) ||
           family_refuse("init_lora_weights", value,
                         "adapters that leave their base as it is, to which peft can convert it",
                         error);
}

static void read_task(LoraConfig *config) {
    const char *task = json_string_value(json_object_get(config->json, "task_type"));
    config->class_name = json_string_value(
        json_object_get(json_object_get(config->json, "auto_mapping"), "base_model_class"));
    for (size_t i = 0; task && i < COUNT_OF(TASKS); i++) {
        if (strcmp(task, TASKS[i].name) == 0) {
            config->class_name = TASKS[i].class_name;
            config->head = TASKS[i].head;
        }
    }
}

bool lora_config_read(const char *path, LoraConfig *config, Error *error) {
    *config = (LoraConfig){.json = file_read_json(path, error), .rank = 8, .alpha = 8};
    if (!config->json)
        return false;
    read_task(config);
    if (!json_is_string(json_object_get(config->json, "peft_type")))
        error_invalid(error, "invalid_config", NULL,
                      "`peft_type` is missing. Save the adapter again with peft.");
    else if (family_read_keys(config->json, KEYS, config, error) &&
             check_other_keys(config->json, error))
        return true;
    error_add_context(error, "%s", path);
    return false;
}

/* As in peft, a pattern takes whole dotted parts, up to the name's end. Negative: invalid. */
static int matches(const char *pattern, const char *module) {
    char source[1024];
    int size = snprintf(source, sizeof source, "(.*\\.)?(%s)$", pattern);
    return size < (int)sizeof source ? regex_match_name(source, module) : -1;
}

/* The first pattern under `key` that matches gives the value. With none, it stays. */
static bool read_pattern(const LoraConfig *config, const char *key, const char *module,
                         KeyType type, void *into, Error *error) {
    json_t *patterns = json_object_get(config->json, key), *value;
    const char *pattern;
    json_object_foreach (patterns, pattern, value) {
        int match = matches(pattern, module);
        if (match < 0)
            return error_invalid(error, "invalid_config", NULL,
                                 "`%s` has \"%.100s\", which attnd cannot match as a regular "
                                 "expression. Correct it.",
                                 key, pattern);
        if (match)
            return family_read_keys(patterns, (KeyRow[]){{pattern, type}, {0}}, into, error);
    }
    return true;
}

bool lora_config_of_module(const LoraConfig *config, const char *module, size_t *rank, float *scale,
                           Error *error) {
    double alpha = config->alpha;
    *rank = config->rank;
    bool ok = read_pattern(config, "rank_pattern", module, KEY_SIZE, rank, error) &&
              read_pattern(config, "alpha_pattern", module, KEY_NUMBER, &alpha, error);
    *scale = (float)(alpha / (config->is_rank_stabilized ? sqrt((double)*rank) : (double)*rank));
    return ok;
}
