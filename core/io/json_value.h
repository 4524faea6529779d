/*
 * Parsing, reading and printing the JSON of files. jansson does the work. This adds what files from
 * elsewhere need: a bound on the memory that a hostile one can take, the numbers that Python writes
 * and jansson refuses, and no trust in a result that ran out of memory.
 */
#pragma once

#include <jansson.h>

#include "core/base/arena.h"
#include "core/base/text.h"

/*
 * The value in `text`, which the caller releases, or NULL. `flags` are jansson's. A text whose tree
 * would take more than 1 GiB is refused unparsed. The error's message is one sentence with no full
 * stop: the caller adds the file's name and the cure.
 *
 * An integer past 10^18 is read as a real. NaN, Infinity and -Infinity are read as those strings,
 * so they do no harm in a field that nobody reads, and whoever expects a number refuses them.
 */
json_t *json_value_parse(Text text, size_t flags, Error *error);

/* An object's member; NULL if it is absent or null. */
static inline json_t *json_value_member(const json_t *object, const char *key) {
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

/* A value's text, in `arena`; `data` is NULL on failure. A NULL value counts as out of memory. */
Text json_value_print(Arena *arena, const json_t *value, size_t flags);
