/* A model's settings for generating: from generation_config.json, else from config.json. */
#include "core/families/folder.h"

#include "core/base/size.h"
#include "core/io/file.h"
#include "core/io/json_value.h"

/* What we do not implement, each with the number at which it has no effect. */
static const struct {
    const char *key;
    double idle;
    bool is_for_sampling;
} UNIMPLEMENTED[] = {
    {"constraints"},
    {"diversity_penalty"},
    {"dola_layers"},
    {"encoder_no_repeat_ngram_size"},
    {"encoder_repetition_penalty", 1},
    {"exponential_decay_length_penalty"},
    {"force_words_ids"},
    {"forced_decoder_ids"},
    {"guidance_scale", 1},
    {"max_time"},
    {"num_beam_groups", 1},
    {"penalty_alpha"},
    {"sequence_bias"},
    {"stop_strings"},
    {"token_healing"},
    {"watermarking_config"},
    {"epsilon_cutoff", 0, true},
    {"eta_cutoff", 0, true},
    {"top_h", 1, true},
    {"typical_p", 1, true},
};

typedef struct {
    const json_t *object;
    const char *file;
    Arena *arena;
    size_t vocab_size;
    GenerationSettings *settings;
} Reader;

/* NULL if it is absent or null. */
static const json_t *setting(const Reader *reader, const char *key) {
    return json_value_member(reader->object, key);
}

static void note_invalid(const Reader *reader, const char *key, const char *expected) {
    if (!reader->settings->obstacle)
        reader->settings->obstacle = arena_printf(
            reader->arena, "`%s` in its %s must be %s. Mend it", key, reader->file, expected);
}

/* One id, or a list. An id past the vocabulary can never come up, so some lists may drop it. */
static Ids read_ids(const Reader *reader, const char *key, const json_t *value, bool may_drop) {
    size_t count = json_is_array(value) ? json_array_size(value) : value != NULL;
    int32_t *items = count ? ARENA_NEW(reader->arena, int32_t, count) : NULL;
    Ids ids = {items};
    for (size_t i = 0; items && i < count; i++) {
        const json_t *item = json_is_array(value) ? json_array_get(value, i) : value;
        if (json_is_integer(item) && (uint64_t)json_integer_value(item) < reader->vocab_size)
            items[ids.count++] = (int32_t)json_integer_value(item);
        else if (!json_is_integer(item) || !may_drop)
            note_invalid(reader, key, "made of ids within the vocabulary");
    }
    return ids;
}

static Ids read_id_setting(const Reader *reader, const char *key, bool may_drop) {
    return read_ids(reader, key, setting(reader, key), may_drop);
}

static size_t read_count(const Reader *reader, const char *key) {
    const json_t *value = setting(reader, key);
    if (value && (!json_is_integer(value) || json_integer_value(value) < 0))
        note_invalid(reader, key, "an integer of at least 0");
    return (size_t)json_integer_value(value);
}

static bool read_flag(const Reader *reader, const char *key) {
    const json_t *value = setting(reader, key);
    if (value && !json_is_boolean(value))
        note_invalid(reader, key, "true or false");
    return json_is_true(value);
}

static void read_start(const Reader *reader, const Arch *arch) {
    const char *key =
        arch->kind == ARCH_ENCODER_DECODER && setting(reader, "decoder_start_token_id")
            ? "decoder_start_token_id"
            : "bos_token_id";
    if (setting(reader, key))
        reader->settings->start = read_id_setting(reader, key, true);
    if (reader->settings->start.count > 1)
        note_invalid(reader, key, "one id");
}

static void read_bad_words(const Reader *reader) {
    static const char key[] = "bad_words_ids";
    GenerationSettings *settings = reader->settings;
    const json_t *list = setting(reader, key);
    size_t count = json_array_size(list);
    if (list && !json_is_array(list))
        note_invalid(reader, key, "a list of lists of ids");
    Ids *words = count ? ARENA_NEW(reader->arena, Ids, count) : NULL;
    settings->bad_words = words;
    for (size_t i = 0; words && i < count; i++) {
        Ids word = read_ids(reader, key, json_array_get(list, i), false);
        /* transformers never bans an end token by itself. */
        if (word.count > 1 || (word.count == 1 && !ids_contain(settings->ends, word.items[0])))
            words[settings->n_bad_words++] = word;
    }
}

static void read_penalty(const Reader *reader) {
    const json_t *value = setting(reader, "repetition_penalty");
    double penalty = value ? json_number_value(value) : 1;
    if (penalty < LEAST_REPETITION_PENALTY || penalty > MOST_REPETITION_PENALTY)
        note_invalid(reader, "repetition_penalty", "a number from 0.001 to 1000");
    else if (penalty != 1)
        reader->settings->repetition_penalty = (float)penalty;
}

static void read_early_stop(const Reader *reader) {
    const json_t *value = setting(reader, "early_stopping");
    if (json_is_true(value))
        reader->settings->early_stop = EARLY_STOP_AT_ONCE;
    else if (json_is_string(value) && strcmp(json_string_value(value), "never") == 0)
        reader->settings->early_stop = EARLY_STOP_NEVER;
    else if (value && !json_is_false(value))
        note_invalid(reader, "early_stopping", "true, false or \"never\"");
}

static bool has_effect(const json_t *value, double idle) {
    if (json_is_number(value))
        return json_number_value(value) != idle;
    return json_is_array(value) ? json_array_size(value) > 0 : value && !json_is_false(value);
}

/* Only sampling reads it, so a bad one stops nothing else. */
static void read_min_p(const Reader *reader) {
    const json_t *value = setting(reader, "min_p");
    double share = json_number_value(value);
    if (!has_effect(value, 0))
        return;
    if (share > 0 && share <= 1)
        reader->settings->min_p = share;
    else
        reader->settings->sampling_obstacle = arena_printf(
            reader->arena, "`min_p` in its %s must be a number from 0 to 1. Mend it", reader->file);
}

static void note_unimplemented(const Reader *reader) {
    for (size_t i = 0; i < COUNT_OF(UNIMPLEMENTED); i++) {
        const char *key = UNIMPLEMENTED[i].key;
        const char **obstacle = UNIMPLEMENTED[i].is_for_sampling
                                    ? &reader->settings->sampling_obstacle
                                    : &reader->settings->obstacle;
        if (!*obstacle && has_effect(setting(reader, key), UNIMPLEMENTED[i].idle))
            *obstacle = arena_printf(reader->arena,
                                     "its %s sets `%s`, which attnd does not implement. Serve a "
                                     "copy of the folder without that setting",
                                     reader->file, key);
    }
}

static void read_settings(const Reader *reader, const Arch *arch) {
    GenerationSettings *settings = reader->settings;
    read_start(reader, arch);
    if (json_object_get(reader->object, "eos_token_id"))
        settings->ends = read_id_setting(reader, "eos_token_id", true);
    settings->forced_first = read_id_setting(reader, "forced_bos_token_id", false);
    settings->forced_last = read_id_setting(reader, "forced_eos_token_id", false);
    settings->suppressed = read_id_setting(reader, "suppress_tokens", true);
    settings->suppressed_first = read_id_setting(reader, "begin_suppress_tokens", true);
    settings->min_length = read_count(reader, "min_length");
    settings->min_new_tokens = read_count(reader, "min_new_tokens");
    if (setting(reader, "min_new_tokens")) /* it takes the other's place */
        settings->min_length = 0;
    settings->no_repeat_ngram_size = read_count(reader, "no_repeat_ngram_size");
    settings->renormalizes = read_flag(reader, "renormalize_logits");
    read_bad_words(reader);
    read_penalty(reader);
    read_early_stop(reader);
    read_min_p(reader);
    note_unimplemented(reader);
}

GenerationSettings generation_settings_of_arch(const Arch *arch) {
    size_t vocab_size = arch_vocab_size(arch, arch_last_stack(arch));
    return (GenerationSettings){.start = {&arch->ids.start, (size_t)arch->ids.start < vocab_size},
                                .ends = {&arch->ids.eos, (size_t)arch->ids.eos < vocab_size}};
}

bool generation_settings_read(const char *folder, const json_t *config, Model *model,
                              Error *error) {
    const Arch *arch = &model->arch;
    if (arch->kind == ARCH_ENCODER)
        return true;
    model->generation = generation_settings_of_arch(arch);
    Reader reader = {config, "config.json", &model->memory,
                     arch_vocab_size(arch, arch_last_stack(arch)), &model->generation};
    Path path = path_join(folder, "generation_config.json");
    json_t *own = NULL;
    if (file_exists(path.text)) {
        reader.file = "generation_config.json";
        if (!(reader.object = own = file_read_json(path.text, error)))
            return false;
        if (!json_is_object(own))
            model->generation.obstacle = "its generation_config.json is not an object. Mend it";
    }
    read_settings(&reader, arch);
    json_decref(own);
    return error->kind == ERROR_NONE;
}
