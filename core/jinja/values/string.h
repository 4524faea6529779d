/*
 * Python's strings, in UTF-8. Every byte remembers where it came from, however a template trims,
 * splits, escapes or joins it. That is how the caller tells the template's words from a user's.
 */
#pragma once

#include "core/jinja/render.h"
#include "core/text/unicode.h"

/* 0 is the template itself. The caller numbers the rest. */
typedef uint16_t Origin;

typedef struct {
    Text text;
    const Origin *origins; /* (text.size), or NULL for all 0 */
} String;

static inline String string_of(const char *literal) {
    return (String){text_of(literal)};
}

static inline Origin string_origin(String string, size_t at) {
    return string.origins ? string.origins[at] : 0;
}

/* The bytes from `start` up to `end`. */
static inline String string_slice(String string, size_t start, size_t end) {
    return (String){text_slice(string.text, start, end),
                    string.origins ? string.origins + start : NULL};
}

/* A string that is being written. Start from `{render}`. */
typedef struct {
    Render *render;
    char *data;      /* (capacity) */
    Origin *origins; /* (capacity) */
    size_t size, capacity;
} Draft;

bool draft_reserve(Draft *draft, size_t n_more);
void draft_put(Draft *draft, String string);
void draft_put_text(Draft *draft, Text text, Origin origin);
void draft_put_input(Draft *draft, Text text, Origin origin); /* which raises the bounds */
void draft_put_char(Draft *draft, int32_t c, Origin origin);
void draft_printf(Draft *draft, Origin origin, const char *format, ...) /* under 64 bytes */
    __attribute__((format(printf, 3, 4)));
String draft_string(const Draft *draft);

/* str.isspace, which takes in four separators that Unicode's White_Space does not. */
static inline bool char_is_python_space(int32_t c) {
    return char_is_space(c) || (c >= 0x1C && c <= 0x1F);
}

size_t string_length(Render *render, String string); /* in characters */
String string_concat(Render *render, String left, String right);

#define NOT_FOUND SIZE_MAX

/* The first byte of the first match from `from` on, and of the last that ends by `end`. */
size_t string_find(Render *render, String string, Text sought, size_t from);
size_t string_find_last(Render *render, String string, Text sought, size_t end);

typedef enum { STRIP_LEFT = 1, STRIP_RIGHT = 2, STRIP_BOTH = 3 } StripEnds;

/* Without `characters`, strips white space. */
String string_strip(Render *render, String string, StripEnds ends, const Text *characters);

/* A negative `count` replaces all. */
String string_replace(Render *render, String string, Text old, String new, int64_t count);

/* For HTML, as MarkupSafe does it. */
String string_escape(Render *render, String string);

/* case.c */

typedef enum {
    CASE_LOWER,
    CASE_UPPER,
    CASE_CAPITALIZED,
    CASE_TITLE_METHOD, /* str.title: a word is a run of letters */
    CASE_TITLE_FILTER, /* Jinja's: a word follows a space, a hyphen or an opening bracket */
} Casing;

String string_recase(Render *render, String string, Casing casing);
