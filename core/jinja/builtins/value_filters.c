/* The filters that take one value: a string, a number, or anything. */
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "core/jinja/builtins/builtin.h"

static Value or_else(Value given, Value otherwise) {
    return given.kind == VALUE_OMITTED ? otherwise : given;
}

static Value default_filter(const Invocation *call) {
    bool is_lacking = call->self.kind == VALUE_UNDEFINED ||
                      (value_is_true(call->at[1]) && !value_is_true(call->self));
    return is_lacking ? or_else(call->at[0], value_string(string_of(""))) : call->self;
}

static Value string(const Invocation *call) {
    return call->self.kind == VALUE_MARKUP
               ? call->self
               : value_string(value_to_string(call->render, call->self));
}

static Value safe(const Invocation *call) {
    return (Value){VALUE_MARKUP, .string = value_to_string(call->render, call->self)};
}

static Value escape(const Invocation *call) {
    Value result = safe(call);
    if (call->self.kind != VALUE_MARKUP)
        result.string = string_escape(call->render, result.string);
    return result;
}

static Value format(const Invocation *call) {
    if (call->arguments.keywords.kind == VALUE_DICT)
        render_refuse(call->render, "%s with names", call->name);
    return value_operate(call->render, OP_MODULO, string(call),
                         value_items(VALUE_TUPLE, call->arguments.positional));
}

/* A width is a string, or a number of spaces. */
static String indent_of(const Invocation *call, Value width) {
    if (value_is(width, KINDS_INTEGER))
        width = value_operate(call->render, OP_MULTIPLY, value_string(string_of(" ")), width);
    return value_expect(call->render, width, KIND(STRING), call->name) ? width.string
                                                                       : string_of("");
}

static Value indent(const Invocation *call) {
    Render *render = call->render;
    String margin = indent_of(call, or_else(call->at[0], value_integer(4)));
    if (!value_expect(render, call->self, KIND(STRING), call->name))
        return UNDEFINED;
    Items lines = string_lines(render, string_concat(render, call->self.string, string_of("\n")));
    Draft out = {render};
    for (size_t i = 0; i < lines.count; i++) {
        bool is_indented = i == 0 ? value_is_true(call->at[1])
                                  : value_is_true(lines.at[i]) || value_is_true(call->at[2]);
        draft_put(&out, string_of(i > 0 ? "\n" : ""));
        draft_put(&out, is_indented ? margin : string_of(""));
        draft_put(&out, lines.at[i].string);
    }
    return value_string(draft_string(&out));
}

/* transformers' own: json.dumps, where Jinja's would sort the keys and escape for HTML. */
static Value tojson(const Invocation *call) {
    Render *render = call->render;
    JsonStyle style = {.is_ascii = value_is_true(call->at[0]),
                       .is_indented = !value_is(call->at[1], KINDS_ABSENT),
                       .sorts_keys = value_is_true(call->at[3]),
                       .after_item = string_of(", "),
                       .after_key = string_of(": ")};
    if (style.is_indented) {
        style.indent = indent_of(call, call->at[1]);
        style.after_item = string_of(",");
    }
    if (!value_is(call->at[2], KINDS_ABSENT)) {
        Items separators = value_iterate(render, call->at[2]);
        if (separators.count != 2) {
            render_fail(render, "%s needs two separators", call->name);
            return UNDEFINED;
        }
        style.after_item = value_as_string(render, separators.at[0], call->name);
        style.after_key = value_as_string(render, separators.at[1], call->name);
    }
    return value_string(value_to_json(render, call->self, &style));
}

/* What Python reads as a number beyond plain decimals: 1_000, inf, and other scripts' digits. */
static bool may_be_unusual_number(const char *text) {
    const char *word = text + (*text == '+' || *text == '-');
    bool is_unusual = strncasecmp(word, "inf", 3) == 0 || strcasecmp(word, "nan") == 0;
    for (size_t at = 0; text[at] && !is_unusual;) {
        int32_t c = utf8_next(text, &at);
        is_unusual = c == '_' || (c >= 128 && char_is_number(c));
    }
    return is_unusual;
}

/* False if the value is no number, and does not spell one. */
static bool read_number(const Invocation *call, double *number) {
    Render *render = call->render;
    Value self = call->self;
    if (value_is(self, KINDS_NUMBER))
        *number = self.kind == VALUE_FLOAT ? self.number : (double)self.integer;
    if (!value_expect(render, self, ~KIND(UNDEFINED), call->name) || !value_is(self, KINDS_TEXT))
        return value_is(self, KINDS_NUMBER);
    Text text = string_strip(render, self.string, STRIP_BOTH, NULL).text;
    char *copy = render_alloc(render, text.size + 1, 1), *end;
    if (!copy || !render_spend(render, text.size))
        return false;
    memcpy(copy, text.data, text.size);
    if (may_be_unusual_number(copy))
        render_refuse(render, "reading \"%.*s\" as a number", QUOTED(text));
    *number = strtod(copy, &end);
    return text.size > 0 && end == copy + text.size && !strpbrk(copy, "xX(");
}

static Value int_filter(const Invocation *call) {
    double number = 0;
    if (value_is(call->self, KINDS_INTEGER))
        return value_integer(call->self.integer);
    if (!read_number(call, &number))
        return or_else(call->at[0], value_integer(0));
    if (fabs(number) < 0x1p53)
        return value_integer((int64_t)number);
    render_refuse(call->render, "%s of so large a number", call->name);
    return UNDEFINED;
}

static Value float_filter(const Invocation *call) {
    double number = 0;
    return read_number(call, &number) ? value_float(call->render, number)
                                      : or_else(call->at[0], value_float(call->render, 0));
}

static Value abs_filter(const Invocation *call) {
    if (call->self.kind == VALUE_FLOAT)
        return value_float(call->render, fabs(call->self.number));
    int64_t integer = value_as_integer(call->render, call->self, call->name);
    return integer < 0 ? value_negate(call->render, call->self) : value_integer(integer);
}

const Builtin VALUE_FILTERS[] = {
    {"trim", builtin_strip, {"chars"}, .variant = STRIP_BOTH},
    {"tojson", tojson, {"ensure_ascii", "indent", "separators", "sort_keys"}},
    {"default", default_filter, {"default_value", "boolean"}},
    {"d", default_filter, {"default_value", "boolean"}},
    {"string", string},
    {"safe", safe},
    {"escape", escape},
    {"e", escape},
    {"lower", builtin_recase, .variant = CASE_LOWER},
    {"upper", builtin_recase, .variant = CASE_UPPER},
    {"capitalize", builtin_recase, .variant = CASE_CAPITALIZED},
    {"title", builtin_recase, .variant = CASE_TITLE_FILTER},
    {"replace", builtin_replace, {"old", "new", "count"}, 2},
    {"indent", indent, {"width", "first", "blank"}},
    {"format", format, .is_variadic = true},
    {"int", int_filter, {"default"}},
    {"float", float_filter, {"default"}},
    {"abs", abs_filter},
    {0},
};
