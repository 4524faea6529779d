#include "core/families/family.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/base/size.h"

extern const Family FAMILY_BERT, FAMILY_DISTILBERT, FAMILY_ROBERTA, FAMILY_MPNET, FAMILY_ELECTRA,
    FAMILY_MODERNBERT, FAMILY_GPT2, FAMILY_GPT_NEO, FAMILY_GPT_NEOX, FAMILY_OPT, FAMILY_LLAMA,
    FAMILY_MISTRAL, FAMILY_QWEN2, FAMILY_QWEN3, FAMILY_GEMMA2, FAMILY_GEMMA3_TEXT, FAMILY_GEMMA3,
    FAMILY_OLMO2, FAMILY_PHI3, FAMILY_SMOLLM3, FAMILY_TRANSFO_XL, FAMILY_REFORMER, FAMILY_T5,
    FAMILY_MT5, FAMILY_BART, FAMILY_MARIAN;

static const Family *const FAMILIES[] = {
    &FAMILY_BERT,        &FAMILY_DISTILBERT, &FAMILY_ROBERTA, &FAMILY_MPNET,    &FAMILY_ELECTRA,
    &FAMILY_MODERNBERT,  &FAMILY_GPT2,       &FAMILY_GPT_NEO, &FAMILY_GPT_NEOX, &FAMILY_OPT,
    &FAMILY_LLAMA,       &FAMILY_MISTRAL,    &FAMILY_QWEN2,   &FAMILY_QWEN3,    &FAMILY_GEMMA2,
    &FAMILY_GEMMA3_TEXT, &FAMILY_GEMMA3,     &FAMILY_OLMO2,   &FAMILY_PHI3,     &FAMILY_SMOLLM3,
    &FAMILY_TRANSFO_XL,  &FAMILY_REFORMER,   &FAMILY_T5,      &FAMILY_MT5,      &FAMILY_BART,
    &FAMILY_MARIAN,
};

/* Keys that mean the same in every family. */
static const KeyRow COMMON_KEYS[] = {
    {"vocab_size", KEY_SIZE, IN_ARCH(vocab_size)},
    {"tie_word_embeddings", KEY_BOOL, IN_ARCH(head.is_tied)},
    {"pad_token_id", KEY_ID, IN_ARCH(ids.pad)},
    {"eos_token_id", KEY_ID, IN_ARCH(ids.eos)},
    {"quantization_config", KEY_FIXED, .only = "null"},
    {"pruned_heads", KEY_FIXED, .only = "{}"},
    {"per_layer_config", KEY_FIXED, .only = "{}"},
    {"add_cross_attention", KEY_FIXED, .only = "false"},
    {0},
};

/* Those that count at the top of a file whose network has a section of its own. */
static const KeyRow OUTER_KEYS[] = {
    {"tie_word_embeddings", KEY_BOOL, IN_ARCH(head.is_tied)},
    {"quantization_config", KEY_FIXED, .only = "null"},
    {0},
};

static const struct {
    const char *name;
    Activation activation;
} ACTIVATIONS[] = {
    {"relu", ACTIVATION_RELU},
    {"gelu", ACTIVATION_GELU},
    {"gelu_python", ACTIVATION_GELU},
    {"gelu_new", ACTIVATION_GELU_TANH},
    {"gelu_fast", ACTIVATION_GELU_TANH},
    {"gelu_pytorch_tanh", ACTIVATION_GELU_TANH},
    {"gelu_python_tanh", ACTIVATION_GELU_TANH},
    {"silu", ACTIVATION_SILU},
    {"swish", ACTIVATION_SILU},
    {"tanh", ACTIVATION_TANH},
};

typedef struct {
    char text[96];
} Quote;

static Quote quote(const json_t *value) {
    Quote out = {0};
    size_t room = sizeof out.text - 1;
    if (json_dumpb(value, out.text, room, JSON_ENCODE_ANY | JSON_COMPACT) > room)
        snprintf(out.text, sizeof out.text, "set");
    return out;
}

bool family_refuse(const char *key, const json_t *value, const char *supported, Error *error) {
    return error_invalid(error, "unsupported_setting", NULL,
                         "`%s` is %s, and attnd implements only %s. Use a checkpoint without this "
                         "setting.",
                         key, quote(value).text, supported);
}

static bool malformed(const char *key, const json_t *value, const char *expected, Error *error) {
    return error_invalid(error, "invalid_config", NULL, "`%s` is %s, but must be %s. Correct it.",
                         key, quote(value).text, expected);
}

static bool read_activation(const char *key, const json_t *value, Activation *out, Error *error) {
    WordList known = {0};
    for (size_t i = 0; i < COUNT_OF(ACTIVATIONS); i++) {
        if (json_is_string(value) && strcmp(json_string_value(value), ACTIVATIONS[i].name) == 0) {
            *out = ACTIVATIONS[i].activation;
            return true;
        }
        word_list_add(&known, ACTIVATIONS[i].name);
    }
    return family_refuse(key, value, known.text, error);
}

static bool is_integer_in(const json_t *value, json_int_t least) {
    return json_is_integer(value) && json_integer_value(value) >= least &&
           json_integer_value(value) <= ARCH_LARGEST_SIZE;
}

static bool read_id(const char *key, const json_t *value, int32_t *out, Error *error) {
    const json_t *id = json_array_size(value) > 0 ? json_array_get(value, 0) : value;
    if (!json_is_null(id) && !is_integer_in(id, NO_ID))
        return malformed(key, value, "a token id", error);
    *out = json_is_null(id) ? NO_ID : (int32_t)json_integer_value(id);
    return true;
}

/* 1 and 1.0 are one number. */
static bool is_spelt(const json_t *value, const char *text) {
    assert(text); /* a KEY_FIXED row has its `only` */
    if (json_is_number(value) && isdigit((unsigned char)*text))
        return json_number_value(value) == strtod(text, NULL);
    return strcmp(quote(value).text, text) == 0;
}

static bool read_key(const KeyRow *row, const json_t *value, void *out, Error *error) {
    switch (row->type) {
    case KEY_SIZE:
    case KEY_COUNT:
        if (!is_integer_in(value, row->type == KEY_SIZE))
            return malformed(row->key, value,
                             row->type == KEY_SIZE ? "a positive integer of at most 16777216"
                                                   : "an integer from 0 to 16777216",
                             error);
        *(size_t *)out = (size_t)json_integer_value(value);
        return true;
    case KEY_NUMBER:
        if (!(json_number_value(value) > 1e-38 && json_number_value(value) < 1e38))
            return malformed(row->key, value, "a positive number", error);
        *(double *)out = json_number_value(value);
        return true;
    case KEY_BOOL:
    case KEY_NOT:
        *(bool *)out = json_is_true(value) == (row->type == KEY_BOOL);
        return json_is_boolean(value) || malformed(row->key, value, "true or false", error);
    case KEY_ID:
        return read_id(row->key, value, out, error);
    case KEY_ACTIVATION:
        return read_activation(row->key, value, out, error);
    case KEY_ANY:
        *(const json_t **)out = value;
        return true;
    default:
        return is_spelt(value, row->only) || family_refuse(row->key, value, row->only, error);
    }
}

bool family_read_keys(const json_t *object, const KeyRow *keys, void *into, Error *error) {
    for (const KeyRow *row = keys; row->type != KEY_END; row++) {
        const json_t *value = json_object_get(object, row->key);
        bool is_given = value && (row->type == KEY_ID || !json_is_null(value));
        void *out = (char *)into + row->offset;
        if (row->is_nullable && json_is_null(value))
            memset(out, 0, row->type == KEY_NUMBER ? sizeof(double) : sizeof(size_t));
        if (is_given && !read_key(row, value, out, error))
            return false;
    }
    return true;
}

bool family_read(const Draft *draft, const char *key, KeyType type, void *into) {
    return family_read_keys(draft->config, (KeyRow[]){{key, type}, {0}}, into, draft->error);
}

static const Family *find_family(const json_t *config, Error *error) {
    const char *type = json_string_value(json_object_get(config, "model_type"));
    WordList known = {0};
    for (size_t i = 0; i < COUNT_OF(FAMILIES); i++) {
        const char *names[] = {FAMILIES[i]->model_type, FAMILIES[i]->twin_types[0],
                               FAMILIES[i]->twin_types[1]};
        for (size_t j = 0; j < COUNT_OF(names) && names[j]; j++) {
            if (type && strcmp(type, names[j]) == 0)
                return FAMILIES[i];
            word_list_add(&known, names[j]);
        }
    }
    if (type)
        error_invalid(error, "unsupported_model", NULL,
                      "`model_type` is \"%.60s\", which attnd does not implement. Use a model of "
                      "one of these types: %s.",
                      type, known.text);
    else
        error_invalid(error, "unsupported_model", NULL,
                      "`model_type` is missing. Set it to one of: %s.", known.text);
    return NULL;
}

/* Layers cost memory before the weights can show that there are not so many. */
static bool create_layers(Draft *draft) {
    enum { MOST_LAYERS = 1 << 16 };
    size_t n = size_max(draft->arch.n_layers[0], draft->arch.n_layers[1]);
    if (n > MOST_LAYERS)
        return error_invalid(draft->error, "invalid_config", NULL,
                             "No checkpoint holds %zu layers. Correct the number of layers.", n);
    return arch_create_layers(&draft->arch, draft->layer, draft->arena);
}

const Family *family_read_config(const json_t *config, Arch *arch, Arena *arena, Error *error) {
    const Family *family = find_family(config, error);
    if (!family)
        return NULL;
    const json_t *own = family->section ? json_object_get(config, family->section) : config;
    Draft draft = {family->arch,  family->layer,  family->windows, family->rotary_share,
                   .config = own, .arena = arena, .error = error};
    bool ok = family_read_keys(own, COMMON_KEYS, &draft, error) &&
              (own == config || family_read_keys(config, OUTER_KEYS, &draft, error)) &&
              family_read_keys(own, family->keys, &draft, error) &&
              (!family->read_more || family->read_more(&draft)) && create_layers(&draft) &&
              (!family->vary_layers || family->vary_layers(&draft)) &&
              arch_resolve(&draft.arch, error);
    *arch = draft.arch;
    return ok ? family : NULL;
}
