/*
 * Borrowed strings, and help with the words of messages. Each helper returns its text in a struct,
 * which lives to the end of the statement, so that it can stand among printf's arguments with no
 * buffer and no allocation.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

/* Bytes that may include NUL. */
typedef struct {
    const char *data;
    size_t size;
} Text;

static inline Text text_of(const char *string) {
    return (Text){string, strlen(string)};
}

/* The bytes from `start` up to `end`. */
static inline Text text_slice(Text text, size_t start, size_t end) {
    return (Text){text.data + start, end - start};
}

static inline bool text_has_prefix(Text text, Text prefix) {
    return text.size >= prefix.size && memcmp(text.data, prefix.data, prefix.size) == 0;
}

static inline bool text_equals(Text a, Text b) {
    return a.size == b.size && text_has_prefix(a, b);
}

/* The text less the byte order mark that some editors put before UTF-8, if it has one. */
Text text_skip_bom(Text text);

/* These two are for strings that end with a NUL. */
bool text_starts_with(const char *string, const char *prefix);
bool text_ends_with(const char *string, const char *suffix);

/* Finds the known word nearest to a wrong one: start from `{.word = typed}`, offer each. */
typedef struct {
    const char *word;
    char best[128]; /* empty until something is offered */
    size_t distance;
    bool is_close; /* whether the best is near enough to be what was meant */
} Nearest;

void nearest_offer(Nearest *nearest, const char *known);

/* " Did you mean `best`?" if it is close, else nothing. */
typedef struct {
    char text[160];
} Hint;
Hint nearest_hint(const Nearest *nearest);

/* "1 token" or "2 tokens", from a noun whose plural adds an s. */
typedef struct {
    char text[64];
} Counted;
Counted counted(size_t n, const char *noun);

/* "a, b, c", for messages: start from zero. A list that is too long ends in "...". */
typedef struct {
    char text[400];
} WordList;

void word_list_add(WordList *list, const char *word);
