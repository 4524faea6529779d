#include "core/text/spec.h"

#include <stdarg.h>
#include <stdio.h>

#include "core/io/json_value.h"
#include "core/text/unicode.h"

static void fail(Spec spec, const char *code, const char *ending, const char *format,
                 va_list args) {
    char found[512];
    vsnprintf(found, sizeof found, format, args);
    run_invalid(spec.loader->run, code, NULL, "%s%s%s%s", spec.name, *spec.name ? ": " : "", found,
                ending);
}

void spec_reject(Spec spec, const char *format, ...) {
    va_list args;
    va_start(args, format);
    fail(spec, "bad_tokenizer", ". Download the tokenizer again, or save it anew.", format, args);
    va_end(args);
}

void spec_refuse(Spec spec, const char *format, ...) {
    va_list args;
    va_start(args, format);
    fail(spec, "unsupported_tokenizer",
         " is not implemented. Without its tokenizer's files, the model can be sent token ids.",
         format, args);
    va_end(args);
}

json_t *spec_get(Spec spec, const char *key) {
    return json_value_member(spec.json, key);
}

json_t *spec_need(Spec spec, const char *key, json_type type) {
    static const char *const names[] = {
        [JSON_OBJECT] = "an object", [JSON_ARRAY] = "a list", [JSON_STRING] = "a string"};
    json_t *value = spec_get(spec, key);
    if (value && json_typeof(value) == type)
        return value;
    spec_reject(spec, "`%s` must be %s", key, names[type]);
    return NULL;
}

bool spec_flag(Spec spec, const char *key, bool fallback) {
    const json_t *value = spec_get(spec, key);
    if (value && !json_is_boolean(value))
        spec_reject(spec, "`%s` must be true or false", key);
    return value ? json_is_true(value) : fallback;
}

Text spec_text(Spec spec, const char *key, const char *fallback) {
    if (fallback && !spec_get(spec, key))
        return text_of(fallback);
    Text text = json_text(spec_need(spec, key, JSON_STRING));
    const char *copy = arena_copy(spec.loader->arena, text.data, text.size);
    return copy ? (Text){copy, text.size} : text_of("");
}

Text spec_char(Spec spec, const char *key) {
    Text text = spec_text(spec, key, NULL);
    if (text.size != utf8_size(text.data[0]))
        spec_reject(spec, "`%s` must be one character", key);
    return text;
}

size_t spec_choice(Spec spec, const char *key, const char *const *words, size_t fallback) {
    if (!spec_get(spec, key))
        return fallback;
    Text word = json_text(spec_need(spec, key, JSON_STRING));
    for (size_t i = 0; words[i]; i++)
        if (text_equals(word, text_of(words[i])))
            return i;
    spec_refuse(spec, "`%s` \"%.60s\"", key, word.data);
    return fallback;
}

int32_t spec_to_id(Spec spec, const json_t *value, const char *what) {
    json_int_t id = json_is_integer(value) ? json_integer_value(value) : -1;
    if (id >= 0 && id <= MAX_TOKEN_ID)
        return (int32_t)id;
    spec_reject(spec, "`%.60s` must be a whole number from 0 to %d", what, MAX_TOKEN_ID);
    return 0;
}

size_t spec_count(Spec spec, const char *key, size_t fallback) {
    const json_t *value = spec_get(spec, key);
    if (value && (!json_is_integer(value) || json_integer_value(value) < 0))
        spec_reject(spec, "`%s` must be a whole number", key);
    return value ? (size_t)json_integer_value(value) : fallback;
}

static bool is_listed(const char *words, const char *word) {
    for (size_t size; *words; words += size + (words[size] == ' ')) {
        size = strcspn(words, " ");
        if (text_equals((Text){words, size}, text_of(word)))
            return true;
    }
    return false;
}

static void read_kind(const PartKind *kind, Spec part, void *target) {
    char name[64];
    snprintf(name, sizeof name, "%s %s", part.name, kind->type);
    part.name = name;
    const char *key;
    json_t *value;
    json_object_foreach (part.json, key, value)
        if (strcmp(key, "type") != 0 && !json_is_null(value) && !is_listed(kind->settings, key))
            spec_refuse(part, "the setting `%.60s`", key);
    if (spec_ok(part))
        kind->read(part, target);
}

static void read_part(const Stage *stage, Spec part, size_t depth, void *target) {
    Text type = json_text(spec_need(part, "type", JSON_STRING));
    if (stage->list_key && text_equals(type, text_of("Sequence"))) {
        const json_t *parts = spec_need(part, stage->list_key, JSON_ARRAY);
        if (depth == 8)
            spec_refuse(part, "a Sequence more than %zu deep", depth);
        for (size_t i = 0; i < json_array_size(parts) && spec_ok(part); i++)
            read_part(stage, (Spec){part.loader, json_array_get(parts, i), part.name}, depth + 1,
                      target);
        return;
    }
    for (size_t i = 0; i < stage->n_kinds; i++)
        if (text_equals(type, text_of(stage->kinds[i].type))) {
            read_kind(&stage->kinds[i], part, target);
            return;
        }
    spec_refuse(part, "the type \"%.60s\"", type.data);
}

void stage_read(const Stage *stage, Spec document, void *target) {
    json_t *part = spec_get(document, stage->name);
    if (part && spec_ok(document))
        read_part(stage, (Spec){document.loader, part, stage->name}, 0, target);
}
