/* Python's two ways to fill a string in, without widths or conversions. */
#include "core/jinja/values/value.h"

static char byte_at(String string, size_t at) {
    return at < string.text.size ? string.text.data[at] : '\0';
}

static void put_argument(Draft *out, Items arguments, size_t index) {
    if (index < arguments.count)
        draft_put(out, value_to_string(out->render, arguments.at[index]));
    else
        render_fail(out->render, "a format has more fields than arguments");
}

String string_interpolate(Render *render, String format, Items arguments) {
    Draft out = {render};
    size_t n_used = 0, from = 0;
    for (size_t at; (at = string_find(render, format, text_of("%"), from)) != NOT_FOUND;) {
        char type = byte_at(format, at + 1);
        bool is_integer = n_used < arguments.count && arguments.at[n_used].kind == VALUE_INTEGER;
        if (type != '%' && type != 's' && !(type == 'd' && is_integer)) {
            render_refuse(render, "a format other than %%s, or %%d of an integer,");
            break;
        }
        draft_put(&out, string_slice(format, from, at + (type == '%')));
        if (type != '%')
            put_argument(&out, arguments, n_used++);
        from = at + 2;
    }
    if (n_used < arguments.count)
        render_fail(render, "a format has more arguments than fields");
    draft_put(&out, string_slice(format, from, format.text.size));
    return draft_string(&out);
}

/* `field` stood between braces: nothing, a digit or a keyword. */
static void put_field(Draft *out, String field, Items arguments, Value keywords, size_t *n_used) {
    char first = byte_at(field, 0);
    const Value *named = dict_find(out->render, keywords, value_string(field));
    if (field.text.size == 0)
        put_argument(out, arguments, (*n_used)++);
    else if (field.text.size == 1 && first >= '0' && first <= '9')
        put_argument(out, arguments, (size_t)(first - '0'));
    else if (named)
        draft_put(out, value_to_string(out->render, *named));
    else
        render_refuse(out->render, "the format {%.*s}", QUOTED(field.text));
}

String string_format(Render *render, String format, Items arguments, Value keywords) {
    Draft out = {render};
    for (size_t at = 0, n_used = 0; at < format.text.size && render_ok(render);) {
        char c = format.text.data[at];
        size_t size = utf8_size(c);
        bool is_brace = c == '{' || c == '}';
        if (!is_brace || byte_at(format, at + 1) == c) { /* a doubled brace stands for itself */
            draft_put(&out, string_slice(format, at, at + size));
            at += size + is_brace;
            continue;
        }
        size_t end = c == '{' ? string_find(render, format, text_of("}"), at) : NOT_FOUND;
        if (end == NOT_FOUND)
            render_fail(render, "a format has a single `%c`", c);
        else
            put_field(&out, string_slice(format, at + 1, end), arguments, keywords, &n_used);
        at = end + 1;
    }
    return draft_string(&out);
}
