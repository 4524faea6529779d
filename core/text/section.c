#include "core/text/section.h"

#include <stdarg.h>
#include <stdio.h>

#include "core/io/json_value.h"
#include "core/text/unicode.h"

static void fail(Section section, const char *code, const char *ending, const char *format,
                 va_list args) {
    char found[512];
    vsnprintf(found, sizeof found, format, args);
    run_invalid(section.loader->run, code, NULL, "%s%s%s%s", section.name,
                *section.name ? ": " : "", found, ending);
}

void section_reject(Section section, const char *format, ...) {
    va_list args;
    va_start(args, format);
    fail(section, "bad_tokenizer", ". Download the tokenizer again, or save it anew.", format,
         args);
    va_end(args);
}

void section_refuse(Section section, const char *format, ...) {
    va_list args;
    va_start(args, format);
    fail(section, "unsupported_tokenizer",
         " is not implemented. Without its tokenizer's files, the model can be sent token ids.",
         format, args);
    va_end(args);
}

json_t *section_get(Section section, const char *key) {
    return json_value_member(section.json, key);
}

json_t *section_need(Section section, const char *key, json_type type) {
    static const char *const names[] = {
        [JSON_OBJECT] = "an object", [JSON_ARRAY] = "a list", [JSON_STRING] = "a string"};
    json_t *value = section_get(section, key);
    if (value && json_typeof(value) == type)
        return value;
    section_reject(section, "`%s` must be %s", key, names[type]);
    return NULL;
}

bool section_flag(Section section, const char *key, bool fallback) {
    const json_t *value = section_get(section, key);
    if (value && !json_is_boolean(value))
        section_reject(section, "`%s` must be true or false", key);
    return value ? json_is_true(value) : fallback;
}

Text section_text(Section section, const char *key, const char *fallback) {
    if (fallback && !section_get(section, key))
        return text_of(fallback);
    Text text = json_text(section_need(section, key, JSON_STRING));
    const char *copy = arena_copy(section.loader->arena, text.data, text.size);
    return copy ? (Text){copy, text.size} : text_of("");
}

Text section_char(Section section, const char *key) {
    Text text = section_text(section, key, NULL);
    if (text.size != utf8_size(text.data[0]))
        section_reject(section, "`%s` must be one character", key);
    return text;
}

size_t section_choice(Section section, const char *key, const char *const *words, size_t fallback) {
    if (!section_get(section, key))
        return fallback;
    Text word = json_text(section_need(section, key, JSON_STRING));
    for (size_t i = 0; words[i]; i++)
        if (text_equals(word, text_of(words[i])))
            return i;
    section_refuse(section, "`%s` \"%.60s\"", key, word.data);
    return fallback;
}

int32_t section_to_id(Section section, const json_t *value, const char *what) {
    json_int_t id = json_is_integer(value) ? json_integer_value(value) : -1;
    if (id >= 0 && id <= MAX_TOKEN_ID)
        return (int32_t)id;
    section_reject(section, "`%.60s` must be a whole number from 0 to %d", what, MAX_TOKEN_ID);
    return 0;
}

size_t section_count(Section section, const char *key, size_t fallback) {
    const json_t *value = section_get(section, key);
    if (value && (!json_is_integer(value) || json_integer_value(value) < 0))
        section_reject(section, "`%s` must be a whole number", key);
    return value ? (size_t)json_integer_value(value) : fallback;
}

bool words_include(const char *words, const char *word) {
    for (size_t size; *words; words += size + (words[size] == ' ')) {
        size = strcspn(words, " ");
        if (text_equals((Text){words, size}, text_of(word)))
            return true;
    }
    return false;
}

static void read_typed(const ComponentType *type, Section section, void *target) {
    char name[64];
    snprintf(name, sizeof name, "%s %s", section.name, type->name);
    section.name = name;
    const char *key;
    json_t *value;
    json_object_foreach (section.json, key, value)
        if (strcmp(key, "type") != 0 && !json_is_null(value) && !words_include(type->settings, key))
            section_refuse(section, "the setting `%.60s`", key);
    if (section_ok(section))
        type->read(section, target);
}

static void read_component(const Stage *stage, Section section, size_t depth, void *target) {
    Text type = json_text(section_need(section, "type", JSON_STRING));
    if (stage->list_key && text_equals(type, text_of("Sequence"))) {
        const json_t *parts = section_need(section, stage->list_key, JSON_ARRAY);
        if (depth == 8)
            section_refuse(section, "a Sequence more than %zu deep", depth);
        for (size_t i = 0; i < json_array_size(parts) && section_ok(section); i++)
            read_component(stage, (Section){section.loader, json_array_get(parts, i), section.name},
                           depth + 1, target);
        return;
    }
    for (size_t i = 0; i < stage->n_types; i++)
        if (text_equals(type, text_of(stage->types[i].name))) {
            read_typed(&stage->types[i], section, target);
            return;
        }
    section_refuse(section, "the type \"%.60s\"", type.data);
}

void stage_read(const Stage *stage, Section document, void *target) {
    json_t *section = section_get(document, stage->name);
    if (section && section_ok(document))
        read_component(stage, (Section){document.loader, section, stage->name}, 0, target);
}
