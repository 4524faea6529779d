/* Values as text: Python's str(), the repr() that it uses within a list, and json.dumps. */
#include <stdio.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "core/jinja/values/value.h"

static void put(Draft *out, const char *literal) {
    draft_put(out, string_of(literal));
}

/* The fewest digits that read back as the number, with an exponent only if it is extreme. */
static void put_float(Draft *out, double number) {
    char text[32];
    int n_decimals = 0;
    do
        snprintf(text, sizeof text, "%.*e", n_decimals, number);
    while (strtod(text, NULL) != number && ++n_decimals <= 16);
    render_spend(out->render, 16 * (size_t)n_decimals);
    int exponent = (int)strtol(strchr(text, 'e') + 1, NULL, 10);
    if (exponent < -4 || exponent >= 16)
        put(out, text);
    else
        draft_printf(out, 0, "%.*f", n_decimals > exponent ? n_decimals - exponent : 1, number);
}

static void put_number(Draft *out, Value value) {
    if (value.kind == VALUE_FLOAT)
        put_float(out, value.number);
    else
        draft_printf(out, 0, "%lld", (long long)value.integer);
}

static bool is_printable(int32_t c) {
    const char *category = utf8proc_category_string(c);
    return c == ' ' || (category[0] != 'C' && category[0] != 'Z');
}

static void put_string_repr(Draft *out, String string) {
    Text text = string.text;
    char quote =
        memchr(text.data, '\'', text.size) && !memchr(text.data, '"', text.size) ? '"' : '\'';
    draft_put_char(out, quote, 0);
    for (size_t at = 0; at < text.size && render_ok(out->render);) {
        Origin origin = string_origin(string, at);
        int32_t c = utf8_next(text.data, &at);
        if (c == quote || c == '\\')
            draft_printf(out, origin, "\\%c", c);
        else if (c == '\n' || c == '\r' || c == '\t')
            draft_printf(out, origin, "\\%c", c == '\n' ? 'n' : c == '\r' ? 'r' : 't');
        else if (is_printable(c))
            draft_put_char(out, c, origin);
        else
            draft_printf(out, origin,
                         c < 0x100     ? "\\x%02x"
                         : c < 0x10000 ? "\\u%04x"
                                       : "\\U%08x",
                         (unsigned)c);
    }
    draft_put_char(out, quote, 0);
}

static void put_repr(Draft *out, Value value);

static void put_container_repr(Draft *out, Value value) {
    bool is_dict = value.kind == VALUE_DICT, is_tuple = value.kind == VALUE_TUPLE;
    Items items = is_dict ? value.dict->values : value.items;
    put(out, is_dict ? "{" : is_tuple ? "(" : "[");
    for (size_t i = 0; i < items.count && render_ok(out->render); i++) {
        put(out, i > 0 ? ", " : "");
        if (is_dict) {
            put_repr(out, value.dict->keys.at[i]);
            put(out, ": ");
        }
        put_repr(out, items.at[i]);
    }
    put(out, is_dict ? "}" : !is_tuple ? "]" : items.count == 1 ? ",)" : ")");
}

static void put_repr(Draft *out, Value value) {
    if (!render_enter(out->render))
        return;
    if (value_is(value, KIND(UNDEFINED) | KIND(NONE)))
        put(out, value.kind == VALUE_NONE ? "None" : "Undefined");
    else if (value.kind == VALUE_BOOL)
        put(out, value.integer ? "True" : "False");
    else if (value_is(value, KINDS_NUMBER))
        put_number(out, value);
    else if (value.kind == VALUE_STRING)
        put_string_repr(out, value.string);
    else if (value_is(value, KINDS_ARRAY | KIND(DICT)))
        put_container_repr(out, value);
    else
        render_refuse(out->render, "printing %s", value_kind_name(value));
    render_leave(out->render);
}

String value_to_string(Render *render, Value value) {
    if (value_is(value, KINDS_TEXT))
        return value.string;
    Draft out = {render};
    if (value.kind != VALUE_UNDEFINED)
        put_repr(&out, value);
    return draft_string(&out);
}

static void put_json_string(Draft *out, String string, bool is_ascii) {
    static const char short_escapes[128] = {['"'] = '"',  ['\\'] = '\\', ['\b'] = 'b', ['\f'] = 'f',
                                            ['\n'] = 'n', ['\r'] = 'r',  ['\t'] = 't'};
    put(out, "\"");
    for (size_t at = 0; at < string.text.size && render_ok(out->render);) {
        Origin origin = string_origin(string, at);
        int32_t c = utf8_next(string.text.data, &at);
        if (c < 128 && short_escapes[c])
            draft_printf(out, origin, "\\%c", short_escapes[c]);
        else if (c >= ' ' && (c <= '~' || !is_ascii))
            draft_put_char(out, c, origin);
        else if (c < 0x10000)
            draft_printf(out, origin, "\\u%04x", (unsigned)c);
        else /* UTF-16's pair of surrogates */
            draft_printf(out, origin, "\\u%04x\\u%04x", 0xD7C0 + (unsigned)(c >> 10),
                         0xDC00 + (unsigned)(c & 0x3FF));
    }
    put(out, "\"");
}

static void put_json(Draft *out, Value value, const JsonStyle *style, size_t level);

static void start_line(Draft *out, const JsonStyle *style, size_t level) {
    if (!style->is_indented)
        return;
    put(out, "\n");
    for (size_t i = 0; i < level; i++)
        draft_put(out, style->indent);
}

static void put_json_member(Draft *out, Items pair, const JsonStyle *style, size_t level) {
    const char *quote = value_is(pair.at[0], KINDS_TEXT) ? "" : "\"";
    put(out, quote);
    put_json(out, pair.at[0], style, level);
    put(out, quote);
    draft_put(out, style->after_key);
    put_json(out, pair.at[1], style, level);
}

static void put_json_container(Draft *out, Value value, const JsonStyle *style, size_t level) {
    bool is_dict = value.kind == VALUE_DICT;
    Items items = is_dict ? dict_pairs(out->render, value) : value.items;
    if (is_dict && style->sorts_keys) /* keys differ, so pairs sort by them alone */
        items_sort(out->render, items, dict_pairs(out->render, value), false);
    put(out, is_dict ? "{" : "[");
    for (size_t i = 0; i < items.count && render_ok(out->render); i++) {
        if (i > 0)
            draft_put(out, style->after_item);
        start_line(out, style, level + 1);
        if (is_dict)
            put_json_member(out, items.at[i].items, style, level + 1);
        else
            put_json(out, items.at[i], style, level + 1);
    }
    if (items.count > 0)
        start_line(out, style, level);
    put(out, is_dict ? "}" : "]");
}

static void put_json(Draft *out, Value value, const JsonStyle *style, size_t level) {
    if (!render_enter(out->render))
        return;
    if (value.kind == VALUE_NONE)
        put(out, "null");
    else if (value.kind == VALUE_BOOL)
        put(out, value.integer ? "true" : "false");
    else if (value_is(value, KINDS_NUMBER))
        put_number(out, value);
    else if (value_is(value, KINDS_TEXT))
        put_json_string(out, value.string, style->is_ascii);
    else if (value_expect(out->render, value, KINDS_ARRAY | KIND(DICT), "`tojson`"))
        put_json_container(out, value, style, level);
    render_leave(out->render);
}

String value_to_json(Render *render, Value value, const JsonStyle *style) {
    Draft out = {render};
    put_json(&out, value, style, 0);
    return draft_string(&out);
}
