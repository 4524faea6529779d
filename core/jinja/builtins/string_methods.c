/* The methods of Python's str. */
#include "core/jinja/builtins/builtin.h"

enum { FROM_START, FROM_END };

static Text text_argument(const Invocation *call, size_t index) {
    return value_as_string(call->render, call->at[index], call->name).text;
}

/* What was marked as safe stays so. */
static Value like_self(const Invocation *call, String result) {
    return (Value){call->self.kind == VALUE_MARKUP ? VALUE_MARKUP : VALUE_STRING, .string = result};
}

Value builtin_strip(const Invocation *call) {
    bool has_characters = !value_is(call->at[0], KINDS_ABSENT);
    Text characters = has_characters ? text_argument(call, 0) : text_of("");
    return like_self(call, string_strip(call->render, value_to_string(call->render, call->self),
                                        call->variant, has_characters ? &characters : NULL));
}

Value builtin_recase(const Invocation *call) {
    String result =
        string_recase(call->render, value_to_string(call->render, call->self), call->variant);
    return call->variant == CASE_TITLE_FILTER ? value_string(result) : like_self(call, result);
}

Value builtin_replace(const Invocation *call) {
    Render *render = call->render;
    return value_string(string_replace(
        render, value_to_string(render, call->self), value_to_string(render, call->at[0]).text,
        value_to_string(render, call->at[1]), invocation_integer(call, 2, -1)));
}

/* The method, unlike the filter, takes only strings. */
static Value replace(const Invocation *call) {
    text_argument(call, 0);
    text_argument(call, 1);
    return builtin_replace(call);
}

/* The first or the last white space, as a range of bytes; it starts at NOT_FOUND if there is none.
 */
static Range find_space(Render *render, Text text, bool is_from_end) {
    size_t at = is_from_end ? text.size : 0, end = is_from_end ? 0 : text.size;
    while (at != end && render_spend(render, 1)) {
        size_t before = at;
        if (char_is_python_space((is_from_end ? utf8_previous : utf8_next)(text.data, &at)))
            return is_from_end ? (Range){at, before} : (Range){before, at};
    }
    return (Range){NOT_FOUND};
}

static Range find_separator(Render *render, String string, Text separator, bool is_from_end) {
    size_t at = is_from_end ? string_find_last(render, string, separator, string.text.size)
                            : string_find(render, string, separator, 0);
    return (Range){at, at + separator.size};
}

/* Without a separator, a run of white space is one, and no part is empty. */
static Value split(const Invocation *call) {
    Render *render = call->render;
    bool is_from_end = call->variant == FROM_END, is_by_space = value_is(call->at[0], KINDS_ABSENT);
    Text separator = is_by_space ? text_of(" ") : text_argument(call, 0);
    if (separator.size == 0)
        render_fail(render, "%s cannot take an empty separator", call->name);
    Items parts = {0};
    String rest = call->self.string;
    for (int64_t n_left = invocation_integer(call, 1, -1); render_ok(render);
         n_left -= n_left > 0) {
        if (is_by_space)
            rest = string_strip(render, rest, is_from_end ? STRIP_RIGHT : STRIP_LEFT, NULL);
        Range gap = is_by_space ? find_space(render, rest.text, is_from_end)
                                : find_separator(render, rest, separator, is_from_end);
        if (n_left == 0 || gap.start == NOT_FOUND)
            break;
        String before = string_slice(rest, 0, gap.start);
        String after = string_slice(rest, gap.end, rest.text.size);
        items_add(render, &parts, value_string(is_from_end ? after : before));
        rest = is_from_end ? before : after;
    }
    if (!is_by_space || rest.text.size > 0)
        items_add(render, &parts, value_string(rest));
    Value list = value_items(VALUE_LIST, parts);
    return is_from_end ? value_slice(render, list, NONE, NONE, value_integer(-1)) : list;
}

static bool ends_line(int32_t c) {
    return (c >= '\n' && c <= '\r') || (c >= 0x1C && c <= 0x1E) || c == 0x85 || c == 0x2028 ||
           c == 0x2029;
}

Items string_lines(Render *render, String string) {
    Items lines = {0};
    Text text = string.text;
    size_t start = 0;
    for (size_t at = 0; at < text.size && render_spend(render, 1);) {
        size_t end = at;
        int32_t c = utf8_next(text.data, &at);
        if (!ends_line(c))
            continue;
        items_add(render, &lines, value_string(string_slice(string, start, end)));
        start = at += c == '\r' && at < text.size && text.data[at] == '\n';
    }
    if (start < text.size)
        items_add(render, &lines, value_string(string_slice(string, start, text.size)));
    return lines;
}

static Value splitlines(const Invocation *call) {
    return value_items(VALUE_LIST, string_lines(call->render, call->self.string));
}

static bool has_at_edge(const Invocation *call, Value affix) {
    Text text = call->self.string.text,
         edge = value_as_string(call->render, affix, call->name).text;
    if (edge.size > text.size || !render_scan(call->render, edge.size))
        return false;
    size_t start = call->variant == FROM_END ? text.size - edge.size : 0;
    return text_has_prefix(text_slice(text, start, text.size), edge);
}

/* Of a tuple, any will do. */
static Value has_affix(const Invocation *call) {
    Value affix = call->at[0];
    Items affixes = affix.kind == VALUE_TUPLE ? affix.items : (Items){&affix, 1};
    for (size_t i = 0; i < affixes.count && render_spend(call->render, 1); i++)
        if (has_at_edge(call, affixes.at[i]))
            return value_bool(true);
    return value_bool(false);
}

static Value remove_affix(const Invocation *call) {
    String string = call->self.string;
    size_t size = string.text.size,
           n = has_at_edge(call, call->at[0]) ? text_argument(call, 0).size : 0;
    return value_string(call->variant == FROM_END ? string_slice(string, 0, size - n)
                                                  : string_slice(string, n, size));
}

static Value find(const Invocation *call) {
    String string = call->self.string;
    size_t at =
        find_separator(call->render, string, text_argument(call, 0), call->variant == FROM_END)
            .start;
    return value_integer(
        at == NOT_FOUND ? -1 : (int64_t)string_length(call->render, string_slice(string, 0, at)));
}

static Value count(const Invocation *call) {
    String string = call->self.string;
    Text sought = text_argument(call, 0);
    if (sought.size == 0)
        return value_integer((int64_t)string_length(call->render, string) + 1);
    int64_t n = 0;
    for (size_t at = 0; (at = string_find(call->render, string, sought, at)) != NOT_FOUND; n++)
        at += sought.size;
    return value_integer(n);
}

static Value join(const Invocation *call) {
    Items items = value_iterate(call->render, call->at[0]);
    Draft out = {call->render};
    for (size_t i = 0; i < items.count && render_spend(call->render, 1); i++) {
        if (i > 0)
            draft_put(&out, call->self.string);
        draft_put(&out, value_as_string(call->render, items.at[i], call->name));
    }
    return value_string(draft_string(&out));
}

static Value format(const Invocation *call) {
    return value_string(string_format(call->render, call->self.string, call->arguments.positional,
                                      call->arguments.keywords));
}

const Builtin STRING_METHODS[] = {
    {"strip", builtin_strip, {"chars"}, .variant = STRIP_BOTH},
    {"lstrip", builtin_strip, {"chars"}, .variant = STRIP_LEFT},
    {"rstrip", builtin_strip, {"chars"}, .variant = STRIP_RIGHT},
    {"split", split, {"sep", "maxsplit"}, .variant = FROM_START},
    {"rsplit", split, {"sep", "maxsplit"}, .variant = FROM_END},
    {"splitlines", splitlines},
    {"startswith", has_affix, {"prefix"}, 1, FROM_START},
    {"endswith", has_affix, {"suffix"}, 1, FROM_END},
    {"removeprefix", remove_affix, {"prefix"}, 1, FROM_START},
    {"removesuffix", remove_affix, {"suffix"}, 1, FROM_END},
    {"find", find, {"sub"}, 1, FROM_START},
    {"rfind", find, {"sub"}, 1, FROM_END},
    {"count", count, {"sub"}, 1},
    {"replace", replace, {"old", "new", "count"}, 2},
    {"lower", builtin_recase, .variant = CASE_LOWER},
    {"upper", builtin_recase, .variant = CASE_UPPER},
    {"capitalize", builtin_recase, .variant = CASE_CAPITALIZED},
    {"title", builtin_recase, .variant = CASE_TITLE_METHOD},
    {"join", join, {"iterable"}, 1},
    {"format", format, .is_variadic = true},
    {0},
};
