#include "core/base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <utf8proc.h>

/* Replaces control characters, and bytes of broken or cut-off sequences, with '?'. */
static void make_printable(char *text) {
    for (size_t left = strlen(text); left > 0;) {
        utf8proc_int32_t c = 0;
        utf8proc_ssize_t n = utf8proc_iterate((const uint8_t *)text, (utf8proc_ssize_t)left, &c);
        size_t size = n > 0 ? (size_t)n : 1;
        if (n <= 0 || utf8proc_category(c) == UTF8PROC_CATEGORY_CC)
            memset(text, '?', size);
        text += size;
        left -= size;
    }
}

void error_record(Error *error, ErrorKind kind, const char *code, const char *param,
                  const char *format, ...) {
    if (error->kind != ERROR_NONE)
        return;
    error->kind = kind;
    error->code = code;
    snprintf(error->param, sizeof error->param, "%s", param ? param : "");
    va_list args;
    va_start(args, format);
    vsnprintf(error->message, sizeof error->message, format, args);
    va_end(args);
    make_printable(error->param);
    make_printable(error->message);
}

void error_add_context(Error *error, const char *format, ...) {
    char context[sizeof error->message / 2];
    va_list args;
    va_start(args, format);
    vsnprintf(context, sizeof context, format, args);
    va_end(args);

    Error inner = *error;
    error->kind = ERROR_NONE;
    error_record(error, inner.kind, inner.code, inner.param, "%s: %s", context, inner.message);
}

void error_pass_on(Error *error, const Error *inner) {
    if (error->kind == ERROR_NONE)
        *error = *inner;
}
