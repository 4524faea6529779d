#include "core/text/formats/vocab_json.h"

#include "core/io/file.h"
#include "core/io/json_value.h"

#define ESCAPED_NUL "\\u0000"
#define STAND_IN "\xEF\xB7\x90\xEF\xB7\xAF" /* two noncharacters, as long as the escape */
enum { NUL_SIZE = sizeof ESCAPED_NUL - 1 };

static bool has_nul(Text text) {
    return memmem(text.data, text.size, ESCAPED_NUL, NUL_SIZE);
}

/* A copy in `arena`, with stand-ins in its keys. */
static Text hide_nuls(Arena *arena, Text text) {
    char *copy = arena_copy(arena, text.data, text.size);
    for (char *start = copy, *end; start && (start = strchr(start, '"'));
         start = end + (*end != 0)) {
        for (end = start + 1; *end && *end != '"'; end++)
            end += *end == '\\' && end[1];
        bool is_key = *end && end[1 + strspn(end + 1, " \t\r\n")] == ':';
        for (char *at = start; is_key && at < end; at += *at == '\\' ? 2 : 1)
            if (strncmp(at, ESCAPED_NUL, NUL_SIZE) == 0)
                memcpy(at, STAND_IN, NUL_SIZE); /* NOLINT(bugprone-not-null-terminated-result) */
    }
    return copy ? (Text){copy, text.size} : text_of("");
}

/* A key that is mended moves to the end, where it has no stand-in left to find. */
static void restore_nuls(Run *run, json_t *object) {
    const char *key;
    json_t *value;
    void *next;
    json_object_foreach_safe (object, next, key, value) {
        restore_nuls(run, value);
        char *mended = strstr(key, STAND_IN) ? arena_alloc(&run->scratch, strlen(key), 1) : NULL;
        if (!mended)
            continue;
        size_t size = 0;
        for (const char *at = key; *at; at += mended[size++] ? 1 : NUL_SIZE)
            mended[size] = text_starts_with(at, STAND_IN) ? '\0' : *at;
        if (json_object_setn_nocheck(object, mended, size, value) != 0)
            error_no_memory(&run->error);
        json_object_del(object, key);
    }
}

static json_t *need_object(Section section, json_t *json) {
    if (json && !json_is_object(json))
        section_reject(section, "it must hold a JSON object");
    if (section_ok(section))
        return json;
    json_decref(json);
    return NULL;
}

json_t *vocab_json_parse(Section section, Text text) {
    Run *run = section.loader->run;
    bool is_hidden = has_nul(text);
    json_t *json = json_value_parse(is_hidden ? hide_nuls(&run->scratch, text) : text,
                                    JSON_ALLOW_NUL, &run->error);
    if (!json)
        error_add_context(&run->error, "%s", section.name);
    else if (is_hidden)
        restore_nuls(run, json);
    return need_object(section, json);
}

json_t *vocab_json_read(Section file) {
    Error *error = &file.loader->run->error;
    MappedFile mapped;
    if (!section_ok(file) || !file_map(file.name, &mapped, error))
        return NULL;
    Text text = text_skip_bom((Text){mapped.data, mapped.size});
    /* file_read_json knows the ways in which a download goes wrong. */
    json_t *json = has_nul(text) ? vocab_json_parse(file, text)
                                 : need_object(file, file_read_json(file.name, error));
    file_unmap(&mapped);
    return json;
}
