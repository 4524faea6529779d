#include "core/io/json_value.h"

#include <ctype.h>
#include <stdlib.h>

#include "core/base/size.h"
#include "core/io/json_watch.h"

/* Upper bounds of what jansson allocates, in bytes, which for "{}," is 78 times the text. */
enum { OBJECT_COST = 256, ARRAY_COST = 144, MEMBER_COST = 160 };
#define MAX_TREE_SIZE GIB

/* Integers of this many digits always fit a json_int_t. */
enum { MAX_DIGITS = 18 };

typedef struct {
    size_t tree_size;
    bool needs_mending;
    char *mended; /* NULL, or room for the size that an earlier survey found */
    size_t mended_size;
} Survey;

/* The index of the quote that closes the string opened at `at`, or the end of the text. */
static size_t string_end(Text text, size_t at) {
    for (at++; at < text.size && text.data[at] != '"'; at++)
        at += text.data[at] == '\\';
    return at;
}

static bool is_number_part(char c) {
    return isdigit((unsigned char)c) || c == '.' || c == 'e' || c == 'E' || c == '+' || c == '-';
}

/* The size of the NaN or Infinity that `text` starts with, or 0. */
static size_t measure_non_finite(Text text) {
    static const char *const WORDS[] = {"NaN", "Infinity", "-Infinity"};
    for (size_t i = 0; i < COUNT_OF(WORDS); i++)
        if (*text.data == *WORDS[i] && text_has_prefix(text, text_of(WORDS[i])))
            return strlen(WORDS[i]);
    return 0;
}

static void emit(Survey *survey, Text part) {
    if (survey->mended)
        memcpy(survey->mended + survey->mended_size, part.data, part.size);
    survey->mended_size += part.size;
}

/*
 * Python writes two things that jansson refuses. NaN and Infinity are put in quotes. Of an integer
 * such as 10^30, transformers' "no limit", the last two digits become "e2": the same to 16 digits.
 */
static Survey survey_text(Text text, char *mended) {
    Survey survey = {.tree_size = text.size, .mended = mended};
    size_t copied = 0;
    for (size_t at = 0; at < text.size; at++) {
        char c = text.data[at];
        size_t cost = c == '{' ? OBJECT_COST : c == '[' ? ARRAY_COST : c == ',' ? MEMBER_COST : 0;
        survey.tree_size = size_add(survey.tree_size, cost);
        size_t start = at, n_letters = measure_non_finite(text_slice(text, at, text.size));
        if (c == '"')
            at = string_end(text, at);
        bool is_number = isdigit((unsigned char)c), is_integer = is_number;
        while (is_number && at + 1 < text.size && is_number_part(text.data[at + 1]))
            is_integer &= isdigit((unsigned char)text.data[++at]) != 0;
        if (n_letters > 0) {
            at += n_letters - 1;
            emit(&survey, text_slice(text, copied, start));
            emit(&survey, text_of("\""));
            emit(&survey, text_slice(text, start, at + 1));
            emit(&survey, text_of("\""));
        } else if (is_integer && at - start >= MAX_DIGITS) {
            emit(&survey, text_slice(text, copied, at - 1));
            emit(&survey, text_of("e2"));
        } else {
            continue;
        }
        copied = at + 1;
        survey.needs_mending = true;
    }
    emit(&survey, text_slice(text, copied, text.size));
    return survey;
}

json_t *json_value_parse(Text text, size_t flags, Error *error) {
    Survey survey = survey_text(text, NULL);
    if (survey.tree_size > MAX_TREE_SIZE) {
        error_record(error, ERROR_INVALID, "invalid_json", NULL,
                     "JSON with far more values than any model needs");
        return NULL;
    }
    char *mended = NULL;
    if (survey.needs_mending) {
        mended = malloc(survey.mended_size);
        if (!mended) {
            error_no_memory(error);
            return NULL;
        }
        survey_text(text, mended);
    }
    json_error_t fault;
    size_t n_failures = json_watch_failures();
    json_t *value = json_loadb(mended ? mended : text.data, survey.mended_size, flags, &fault);
    free(mended);
    if (json_watch_failures() > n_failures) {
        json_decref(value);
        error_no_memory(error);
        return NULL;
    }
    if (!value)
        error_record(error, ERROR_INVALID, "invalid_json", NULL,
                     "invalid JSON at line %d, column %d (%s)", fault.line, fault.column,
                     fault.text);
    return value;
}

Text json_value_print(Arena *arena, const json_t *value, size_t flags) {
    size_t size = value ? json_dumpb(value, NULL, 0, flags) : 0;
    char *text = size ? arena_zeroed(arena, size + 1, 1) : NULL;
    if (text && json_dumpb(value, text, size, flags) == size)
        return (Text){text, size};
    error_no_memory(arena->error);
    return (Text){0};
}
