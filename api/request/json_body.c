#include "api/request/json_body.h"

#include <ctype.h>

#include "core/io/json_watch.h"

/* What jansson's tree takes at most, with malloc's rounding and a container's first value. */
enum { BYTES_PER_VALUE = 56, BYTES_PER_ARRAY = 184, BYTES_PER_OBJECT = 280, BYTES_PER_STRING = 96 };

typedef struct {
    size_t depth, n_bytes;
} Survey;

/* A failing allocator makes jansson drop characters silently, so its needs are counted first. */
static Survey survey(Text body) {
    Survey found = {.n_bytes = BYTES_PER_VALUE};
    size_t depth = 0;
    for (size_t i = 0; i < body.size; i++) {
        char c = body.data[i];
        if (c == ',') {
            found.n_bytes += BYTES_PER_VALUE;
        } else if (c == '[' || c == '{') {
            found.n_bytes += c == '[' ? BYTES_PER_ARRAY : BYTES_PER_OBJECT;
            found.depth = size_max(found.depth, ++depth);
        } else if ((c == ']' || c == '}') && depth > 0) {
            depth--;
        } else if (c == '"') {
            size_t start = i++;
            while (i < body.size && body.data[i] != '"')
                i += body.data[i] == '\\' ? 2 : 1;
            found.n_bytes += BYTES_PER_STRING + 3 * (i - start); /* and the lexer's growing copy */
        }
    }
    return found;
}

static bool has_at(Text body, size_t at, const char *word) {
    return at + strlen(word) <= body.size && memcmp(body.data + at, word, strlen(word)) == 0;
}

/* Whether `word` starts or ends at `stop`, or lies across it. */
static bool touches(Text body, size_t stop, const char *word) {
    for (size_t at = stop - size_min(stop, strlen(word)); at <= stop; at++)
        if (has_at(body, at, word))
            return true;
    return false;
}

static bool is_in_string(Text body, size_t stop) {
    bool is_quoted = false;
    for (size_t i = 0; i < size_min(stop, body.size); i += body.data[i] == '\\' ? 2 : 1)
        is_quoted ^= body.data[i] == '"';
    return is_quoted;
}

/* The last character before `end` that is not white space, or NUL. */
static char mark_before(Text body, size_t end) {
    while (end > 0 && isspace((unsigned char)body.data[end - 1]))
        end--;
    return end > 0 ? body.data[end - 1] : '\0';
}

/* For a fault that is not in one word. The lexer stopped just after what it could not place. */
static const char *advise_on_form(Text body, size_t stop) {
    if (stop == 0 || stop > body.size)
        return "";
    char last = body.data[stop - 1];
    if ((last == '}' || last == ']') && mark_before(body, stop - 1) == ',')
        return " Remove the comma before it.";
    size_t start = stop;
    while (start > 0 && isalpha((unsigned char)body.data[start - 1]))
        start--;
    char before = mark_before(body, start < stop ? start : stop - 1);
    if (!before)
        return " Send one JSON object and nothing else; curl sends a file with -d @FILE.";
    if (start < stop && strchr("{[,:", before))
        return " Names and strings take double quotes. A shell may have removed them: if so, send "
               "the body from a file.";
    return "";
}

/* Advice for the usual ways in which a body fails to be JSON. */
static const char *advise(Text body, const json_error_t *failure) {
    static const struct {
        const char *word, *advice;
    } slips[] = {
        {"NaN", " JSON has no NaN, though Python's json.dumps writes it."},
        {"Infinity",
         " JSON has no Infinity, though Python's json.dumps writes it. In `masks.bias`, "
         "write null or \"-inf\"."},
        {"nan", " JSON has no NaN."},
        {"inf", " JSON has no infinity. In `masks.bias`, write null or \"-inf\"."},
        {"True", " Write true and false in lower case."},
        {"False", " Write true and false in lower case."},
        {"None", " Write null for None."},
        {"'", " JSON's strings take double quotes."},
        {"\u201C", " JSON's strings take straight quotes, not curly ones."},
        {"//", " JSON has no comments."},
        {"/*", " JSON has no comments."},
        {"#", " JSON has no comments."},
    };
    if (has_at(body, 0, "\xFF\xFE") || has_at(body, 0, "\xFE\xFF") ||
        memchr(body.data, 0, size_min(body.size, 2)))
        return " It looks like UTF-16: send it as UTF-8.";
    if (json_error_code(failure) == json_error_invalid_utf8)
        return " Send it as UTF-8.";
    if (json_error_code(failure) == json_error_premature_end_of_input)
        return " It ends too soon: is a bracket or a quote missing?";
    /* The position is where the lexer stopped: after the word, or after its minus sign. */
    size_t stop = (size_t)failure->position;
    if (is_in_string(body, stop))
        return " In a string, write a line break as \\n, a tab as \\t and a backslash as \\\\.";
    for (size_t i = 0; i < COUNT_OF(slips); i++)
        if (touches(body, stop, slips[i].word))
            return slips[i].advice;
    return advise_on_form(body, stop);
}

/* Within a string the quotes would be escaped, so this can only be a key. */
static bool has_messages(Text body) {
    static const char key[] = "\"messages\"";
    for (const char *found; (found = memmem(body.data, body.size, key, strlen(key)));) {
        size_t at = (size_t)(found - body.data) + strlen(key);
        while (at < body.size && isspace((unsigned char)body.data[at]))
            at++;
        if (has_at(body, at, ":"))
            return true;
        body = text_slice(body, at, body.size);
    }
    return false;
}

static void explain(Run *run, Text body, const json_error_t *failure) {
    enum json_error_code code = json_error_code(failure);
    if (code == json_error_numeric_overflow)
        run_invalid(run, "out_of_range", NULL,
                    "The number at line %d, column %d is too large. float32 ends at 3.4e38%s.",
                    failure->line, failure->column,
                    has_messages(body) ? ", and beside `messages` an integer at 9.2e18" : "");
    else if (code == json_error_duplicate_key)
        error_record(&run->error, ERROR_SYNTAX, "duplicate_key", NULL,
                     "A key is repeated at line %d, column %d: %s. Give each field once.",
                     failure->line, failure->column, failure->text);
    else
        error_record(&run->error, ERROR_SYNTAX, "invalid_json", NULL,
                     "The body is not JSON: %s, at line %d, column %d.%s", failure->text,
                     failure->line, failure->column, advise(body, failure));
}

static bool check_limits(Run *run, const Limits *limits, Text body, size_t *n_charged) {
    if (body.size > limits->max_body)
        return error_set(&run->error, ERROR_LIMIT, "body_too_large", NULL,
                         "The body is %zu bytes, and the limit is %zu (--max-body). Send fewer "
                         "rows, or tensors as base64.",
                         body.size, limits->max_body);
    Survey found = survey(body);
    if (found.depth > limits->max_depth)
        return error_set(&run->error, ERROR_LIMIT, "too_deep", NULL,
                         "The body nests %zu levels deep, and the limit is %zu (--max-depth). Look "
                         "for extra brackets.",
                         found.depth, limits->max_depth);
    if (!budget_take(&run->budget, found.n_bytes, &run->error))
        return false;
    *n_charged = found.n_bytes;
    return true;
}

typedef struct {
    Run *run;
    Text rest;
} Feed;

/* Hands jansson the body a part at a time, since a large one takes it seconds. */
static size_t feed(void *buffer, size_t capacity, void *context) {
    Feed *from = context;
    size_t size = size_min(from->rest.size, capacity);
    if (size == capacity && !run_continue(from->run)) {
        run_pause(from->run); /* others need not wait while the half-made tree is freed */
        return SIZE_MAX;
    }
    memcpy(buffer, from->rest.data, size);
    from->rest = text_slice(from->rest, size, from->rest.size);
    return size;
}

json_t *json_body_parse(Run *run, const Limits *limits, Text body, size_t *n_charged) {
    if (!check_limits(run, limits, body, n_charged))
        return NULL;
    body = text_skip_bom(body);
    size_t flags = JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL | JSON_DECODE_ANY;
    /*
     * As reals, because JavaScript spells 1e20 as an integer that would not fit one. But a chat
     * template prints the numbers of tools and their calls, and there 1 is not 1.0.
     */
    if (!has_messages(body))
        flags |= JSON_DECODE_INT_AS_REAL;
    json_error_t failure;
    size_t n_failures = json_watch_failures();
    json_t *root = json_load_callback(feed, &(Feed){run, body}, flags, &failure);
    if (json_watch_failures() > n_failures)
        error_no_memory(&run->error);
    else if (json_is_object(root))
        return root;
    else if (root)
        run_invalid(run, "invalid_type", NULL, "The body must be a JSON object, in braces.%s",
                    json_is_string(root) ? " This is a string: was it encoded twice?" : "");
    else
        explain(run, body, &failure);
    json_decref(root);
    return NULL;
}
