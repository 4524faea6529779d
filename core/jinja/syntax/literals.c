/* Numbers and quoted strings, which are written as in Python. */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "core/jinja/syntax/lexer.h"

static size_t count_digits(const char *text) {
    return strspn(text, "0123456789");
}

Value lexer_read_number(Lexer *lexer) {
    const char *start = lexer->source.data + lexer->at, *whole_end = start + count_digits(start);
    const char *end = whole_end;
    if (start[-1] != '.') { /* as in a.0.1, which is two subscripts */
        if (*end == '.' && count_digits(end + 1))
            end += 1 + count_digits(end + 1);
        size_t n_marks = *end == 'e' || *end == 'E' ? 1U + (end[1] == '+' || end[1] == '-') : 0;
        if (n_marks && count_digits(end + n_marks))
            end += n_marks + count_digits(end + n_marks);
    }
    lexer->at += (size_t)(end - start);
    errno = 0;
    Value value = end > whole_end ? value_float(lexer->render, strtod(start, NULL))
                                  : value_integer(strtoll(start, NULL, 10));
    bool has_leading_zero = end == whole_end && *start == '0' && value.integer != 0;
    if (errno || has_leading_zero || isalpha((unsigned char)*end) || *end == '_')
        render_refuse(lexer->render, "this way to write a number");
    return value;
}

/* From `least` to `most` digits, which `*at` moves past; -1 if there are too few. */
static int64_t read_code(const char **at, int base, size_t least, size_t most) {
    char digits[9] = "";
    size_t n = 0;
    for (; n < most && (base == 16 ? isxdigit((unsigned char)**at) : **at >= '0' && **at <= '7');
         n++)
        digits[n] = *(*at)++;
    return n < least ? -1 : strtoll(digits, NULL, base);
}

/* Writes what the escape stands for whose backslash is just before `*at`. Returns its size. */
static size_t read_escape(Render *render, const char **at, char *out) {
    static const char meanings[128] = {
        ['\\'] = '\\', ['\''] = '\'', ['"'] = '"',  ['a'] = '\a', ['b'] = '\b',
        ['f'] = '\f',  ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t', ['v'] = '\v'};
    unsigned char c = (unsigned char)**at;
    size_t n_hex = c == 'x' ? 2 : c == 'u' ? 4 : c == 'U' ? 8 : 0;
    int64_t code = '\\'; /* an unknown escape stays as it is */
    if (c == '\n') {
        ++*at;
        return 0;
    }
    if (c >= 128 || c == 'N') {
        code = -1;
    } else if (meanings[c] || n_hex) {
        ++*at;
        code = n_hex ? read_code(at, 16, n_hex, n_hex) : meanings[c];
    } else if (c >= '0' && c <= '7') {
        code = read_code(at, 8, 1, 3);
    }
    if (code >= 0 && code <= INT32_MAX && utf8proc_codepoint_valid((int32_t)code))
        return (size_t)utf8proc_encode_char((int32_t)code, (utf8proc_uint8_t *)out);
    render_refuse(render, "this escape in a string");
    return 0;
}

Value lexer_read_string(Lexer *lexer) {
    const char *start = lexer->source.data + lexer->at, *end = start + 1;
    const char *source_end = lexer->source.data + lexer->source.size;
    while (end < source_end && *end != *start)
        end += 1 + (*end == '\\');
    if (end >= source_end)
        render_fail(lexer->render, "the string has no end");
    char *data = arena_alloc(lexer->arena, (size_t)(end - start), 1); /* no escape grows */
    if (!data)
        return UNDEFINED;
    size_t size = 0;
    for (const char *at = start + 1; at < end;) {
        char c = *at++;
        if (c == '\\')
            size += read_escape(lexer->render, &at, data + size);
        else
            data[size++] = c;
    }
    lexer->at += (size_t)(end + 1 - start);
    return value_string((String){{data, size}});
}
