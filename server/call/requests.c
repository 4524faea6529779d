#include "server/call/requests.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/text/unicode.h"
#include "server/cli/signals.h"

/* A signal may go to any thread, and then interrupts no wait of this one. */
enum { SIGNAL_WATCH_MILLISECONDS = 100 };

static bool refill(Requests *requests, Error *error) {
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    while (!requests->has_ended && !signals_noted()) {
        if (poll(&input, 1, SIGNAL_WATCH_MILLISECONDS) <= 0)
            continue;
        ssize_t n_read = read(STDIN_FILENO, requests->block, sizeof requests->block);
        if (n_read < 0)
            return error_set(error, ERROR_UNAVAILABLE, "unreadable_file", NULL,
                             "Standard input cannot be read: %s.", strerror(errno));
        requests->unread = (Text){requests->block, (size_t)n_read};
        requests->has_ended = n_read == 0;
        return n_read > 0;
    }
    return false;
}

static bool append(Requests *requests, char c, Error *error) {
    if (requests->size < requests->max_size) {
        if (requests->size == requests->capacity) {
            size_t capacity = size_max(2 * requests->capacity, 4 * KIB);
            char *grown = realloc(requests->body, capacity);
            if (!grown)
                return error_no_memory(error);
            requests->body = grown;
            requests->capacity = capacity;
        }
        requests->body[requests->size] = c;
    }
    requests->size++;
    return true;
}

/* Where a reader of JSON stands. */
typedef struct {
    size_t depth;
    bool is_in_string, is_escaped;
} Nesting;

static void follow(Nesting *nesting, char c) {
    if (nesting->is_escaped) {
        nesting->is_escaped = false;
    } else if (nesting->is_in_string) {
        nesting->is_escaped = c == '\\';
        nesting->is_in_string = c != '"' && c != '\n';
    } else {
        nesting->is_in_string = c == '"';
        nesting->depth += c == '{' || c == '[';
        nesting->depth -= (c == '}' || c == ']') && nesting->depth > 0;
    }
}

/* The latest request from its first character that is not white space to its last. */
static Text trimmed(const Requests *requests) {
    size_t size = size_min(requests->size, requests->max_size);
    return text_trim(text_skip_bom((Text){size ? requests->body : "", size}));
}

bool requests_is_blank(const Requests *requests) {
    return requests->size <= requests->max_size && trimmed(requests).size == 0;
}

const char *requests_advice(const Requests *requests) {
    if (text_has_prefix(trimmed(requests), text_of("[")))
        return " Each line is a request: give a list's items a line each, as jq -c '.[]' does.";
    return requests->is_unclosed ? " Each line is a request: give one that spans lines as @FILE."
                                 : "";
}

/* Asked at the end of each line. The first that is not blank shows the layout. */
static bool is_complete(Requests *requests, const Nesting *nesting) {
    if (requests->layout == LAYOUT_UNKNOWN && !requests_is_blank(requests)) {
        bool is_lone_bracket = nesting->depth == 1 && trimmed(requests).size == 1;
        requests->layout = is_lone_bracket ? LAYOUT_INDENTED : LAYOUT_LINES;
    }
    return requests->layout != LAYOUT_INDENTED || nesting->depth == 0;
}

bool requests_next(Requests *requests, Error *error) {
    Nesting nesting = {0};
    requests->size = 0;
    requests->is_unclosed = false;
    requests->line = requests->n_lines + 1;
    while (!signals_noted() && (requests->unread.size > 0 || refill(requests, error))) {
        char c = *requests->unread.data;
        requests->unread = text_slice(requests->unread, 1, requests->unread.size);
        requests->n_bytes++;
        requests->n_lines += c == '\n';
        follow(&nesting, c);
        if (c == '\n' && is_complete(requests, &nesting)) {
            requests->is_unclosed = nesting.depth > 0;
            return true;
        }
        if (!append(requests, c, error))
            return false;
    }
    return requests->has_ended && requests->size > 0; /* a last line with no ending */
}

void requests_free(Requests *requests) {
    free(requests->body);
}
