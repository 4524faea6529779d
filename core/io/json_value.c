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
    size_t n_huge_integers;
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

/*
 * transformers writes "no limit" as the integer 10^30, which jansson refuses. If `mended` is a copy
 * of the text, the last two digits of each such integer become "e2" there: the same to 16 digits.
 */
static Survey survey_text(Text text, char *mended) {
    Survey survey = {.tree_size = text.size};
    for (size_t at = 0; at < text.size; at++) {
        char c = text.data[at];
        size_t cost = c == '{' ? OBJECT_COST : c == '[' ? ARRAY_COST : c == ',' ? MEMBER_COST : 0;
        survey.tree_size = size_add(survey.tree_size, cost);
        if (c == '"')
            at = string_end(text, at);
        if (!isdigit((unsigned char)c))
            continue;
        size_t start = at;
        bool is_integer = true;
        while (at + 1 < text.size && is_number_part(text.data[at + 1]))
            is_integer &= isdigit((unsigned char)text.data[++at]) != 0;
        if (is_integer && at - start >= MAX_DIGITS) {
            survey.n_huge_integers++;
            if (mended) {
                mended[at - 1] = 'e';
                mended[at] = '2';
            }
        }
    }
    return survey;
}

static void explain(const json_error_t *fault, Error *error) {
    bool is_python = strstr(fault->text, "'NaN'") || strstr(fault->text, "'Infinity'");
    error_record(error, ERROR_INVALID, "invalid_json", NULL,
                 "invalid JSON at line %d, column %d (%s)", fault->line, fault->column,
                 is_python ? "JSON has no NaN or Infinity" : fault->text);
}

json_t *json_value_parse(Text text, size_t flags, Error *error) {
    Survey survey = survey_text(text, NULL);
    if (survey.tree_size > MAX_TREE_SIZE) {
        error_record(error, ERROR_INVALID, "invalid_json", NULL,
                     "JSON with far more values than any model needs");
        return NULL;
    }
    char *mended = NULL;
    if (survey.n_huge_integers) {
        mended = malloc(text.size);
        if (!mended) {
            error_no_memory(error);
            return NULL;
        }
        memcpy(mended, text.data, text.size);
        survey_text(text, mended);
    }
    json_error_t fault;
    size_t n_failures = json_watch_failures();
    json_t *value = json_loadb(mended ? mended : text.data, text.size, flags, &fault);
    free(mended);
    if (json_watch_failures() > n_failures) {
        json_decref(value);
        error_no_memory(error);
        return NULL;
    }
    if (!value)
        explain(&fault, error);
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
