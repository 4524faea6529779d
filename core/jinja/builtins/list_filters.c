/* The filters that go through a list, or anything else that has items. */
#include "core/jinja/builtins/builtin.h"

static Items items_of(const Invocation *call) {
    return value_iterate(call->render, call->self);
}

/* A part of a path: an index if it is all digits, else a name. */
static Value key_of(String part) {
    int64_t index = 0;
    for (size_t i = 0; i < part.text.size; i++) {
        char c = part.text.data[i];
        if (c < '0' || c > '9' || i == 18)
            return value_string(part);
        index = 10 * index + (c - '0');
    }
    return part.text.size > 0 ? value_integer(index) : value_string(part);
}

/* Follows a path such as "function.name". `fallback` stands in for a part that is undefined. */
static Value follow(Render *render, Value item, Value path, Value fallback) {
    for (bool has_more = !value_is(path, KINDS_ABSENT); has_more;) {
        Value key = path;
        has_more = false;
        if (value_is(path, KINDS_TEXT)) {
            size_t size = path.string.text.size;
            size_t dot = string_find(render, path.string, text_of("."), 0);
            has_more = dot != NOT_FOUND;
            key = key_of(string_slice(path.string, 0, has_more ? dot : size));
            path.string = string_slice(path.string, has_more ? dot + 1 : size, size);
        }
        item = member_by_brackets(render, item, key);
        if (item.kind == VALUE_UNDEFINED && !value_is(fallback, KINDS_ABSENT))
            item = fallback;
    }
    return item;
}

/* What each item is compared by. Strings ignore case unless told otherwise. */
static Items keys_of(Render *render, Items items, Value path, Value is_case_sensitive) {
    Items keys = {0};
    for (size_t i = 0; i < items.count && render_ok(render); i++) {
        Value key = follow(render, items.at[i], path, NONE);
        if (value_is(key, KINDS_TEXT) && !value_is_true(is_case_sensitive))
            key.string = string_recase(render, key.string, CASE_LOWER);
        items_add(render, &keys, key);
    }
    return keys;
}

static Value length(const Invocation *call) {
    return value_integer((int64_t)value_length(call->render, call->self));
}

static Value list(const Invocation *call) {
    return value_items(VALUE_LIST, items_of(call));
}

static Value first(const Invocation *call) {
    Items items = items_of(call);
    return items.count > 0 ? items.at[0] : UNDEFINED;
}

static Value last(const Invocation *call) {
    value_expect(call->render, call->self, ~(KIND(GENERATOR) | KIND(MARKUP)), call->name);
    Items items = items_of(call);
    return items.count > 0 ? items.at[items.count - 1] : UNDEFINED;
}

/* A string stays one, a generator becomes a list, and anything else a generator. */
static Value reverse(const Invocation *call) {
    bool is_text = value_is(call->self, KINDS_TEXT);
    Value reversed =
        value_slice(call->render, is_text ? call->self : list(call), NONE, NONE, value_integer(-1));
    return is_text || call->self.kind == VALUE_GENERATOR || reversed.kind != VALUE_LIST
               ? reversed
               : value_generator(call->render, reversed.items);
}

static Value join(const Invocation *call) {
    Render *render = call->render;
    String separator =
        call->at[0].kind == VALUE_OMITTED ? string_of("") : value_to_string(render, call->at[0]);
    Items items = items_of(call);
    Draft out = {render};
    for (size_t i = 0; i < items.count && render_spend(render, 1); i++) {
        if (i > 0)
            draft_put(&out, separator);
        draft_put(&out, value_to_string(render, follow(render, items.at[i], call->at[1], NONE)));
    }
    return value_string(draft_string(&out));
}

static Value items(const Invocation *call) {
    bool has_pairs = call->self.kind != VALUE_UNDEFINED &&
                     value_expect(call->render, call->self, KIND(DICT), call->name);
    return value_generator(call->render,
                           has_pairs ? dict_pairs(call->render, call->self) : (Items){0});
}

static Value sort(const Invocation *call) {
    Render *render = call->render;
    Value path = call->at[2];
    if (value_is(path, KINDS_TEXT) && value_contains(render, path, value_string(string_of(","))))
        render_refuse(render, "sorting by several attributes");
    Value copy = value_slice(render, list(call), NONE, NONE, NONE);
    if (copy.kind == VALUE_LIST)
        items_sort(render, copy.items, keys_of(render, copy.items, path, call->at[1]),
                   value_is_true(call->at[0]));
    return copy;
}

static Value dictsort(const Invocation *call) {
    Render *render = call->render;
    Text by = call->at[1].kind == VALUE_OMITTED
                  ? text_of("key")
                  : value_as_string(render, call->at[1], call->name).text;
    if (!name_is_among(by, "key value"))
        render_fail(render, "%s sorts by \"key\" or by \"value\"", call->name);
    if (!value_expect(render, call->self, KIND(DICT), call->name))
        return UNDEFINED;
    Items pairs = dict_pairs(render, call->self);
    items_sort(render, pairs,
               keys_of(render, pairs, value_integer(name_is(by, "value")), call->at[0]),
               value_is_true(call->at[2]));
    return value_items(VALUE_LIST, pairs);
}

static Value unique(const Invocation *call) {
    Render *render = call->render;
    Items all = items_of(call), keys = keys_of(render, all, call->at[1], call->at[0]), kept = {0};
    Value seen = value_dict(render);
    for (size_t i = 0; i < keys.count; i++) {
        if (!dict_find(render, seen, keys.at[i]))
            items_add(render, &kept, all.at[i]);
        dict_set(render, seen, keys.at[i], NONE);
    }
    return value_generator(render, kept);
}

/* The variant is the Operator by which one item beats another. */
static Value extreme(const Invocation *call) {
    Items all = items_of(call), keys = keys_of(call->render, all, call->at[1], call->at[0]);
    size_t best = 0;
    for (size_t i = 1; i < keys.count; i++)
        if (value_is_true(value_operate(call->render, call->variant, keys.at[i], keys.at[best])))
            best = i;
    return keys.count > 0 ? all.at[best] : UNDEFINED;
}

/* Of integers only: how floats are summed depends on Python's version. */
static Value sum(const Invocation *call) {
    Render *render = call->render;
    Items all = items_of(call);
    Value total = value_integer(invocation_integer(call, 1, 0));
    for (size_t i = 0; i < all.count && render_spend(render, 1); i++) {
        Value term = follow(render, all.at[i], call->at[0], NONE);
        if (value_expect(render, term, KINDS_INTEGER, call->name))
            total = value_operate(render, OP_ADD, total, term);
    }
    return total;
}

/* Takes the first positional argument off, or yields VALUE_OMITTED. */
static Value shift(Arguments *arguments) {
    Items *positional = &arguments->positional;
    if (positional->count == 0)
        return (Value){VALUE_OMITTED};
    positional->count--;
    return *positional->at++;
}

/* `map` and `select` take none, and whatever else is false, as empty. */
static Items items_if_any(const Invocation *call) {
    return value_is_true(call->self) ? items_of(call) : (Items){0};
}

/* map("filter", its arguments), or map(attribute=path, default=value). */
static Value map(const Invocation *call) {
    Render *render = call->render;
    Arguments rest = call->arguments;
    Value filter = shift(&rest);
    bool has_default = call->at[1].kind != VALUE_OMITTED;
    if (filter.kind == VALUE_OMITTED &&
        (call->at[0].kind == VALUE_OMITTED || arguments_count(&rest) > 1U + has_default))
        render_fail(render, "%s needs a filter's name, or `attribute`", call->name);
    Items all = items_if_any(call), mapped = {0};
    for (size_t i = 0; i < all.count && render_ok(render); i++)
        items_add(render, &mapped,
                  filter.kind == VALUE_OMITTED
                      ? follow(render, all.at[i], call->at[0], call->at[1])
                      : builtin_filter(render, value_as_string(render, filter, call->name).text,
                                       all.at[i], &rest));
    return value_generator(render, mapped);
}

enum { REJECTS = 1, BY_ATTRIBUTE = 2 };

/* The arguments are a path if BY_ATTRIBUTE, then perhaps a test's name and its own. */
static Value choose(const Invocation *call) {
    Render *render = call->render;
    Arguments rest = call->arguments;
    Value path = call->variant & BY_ATTRIBUTE ? shift(&rest) : NONE, test = shift(&rest);
    if (path.kind == VALUE_OMITTED)
        render_fail(render, "%s needs an attribute", call->name);
    Items all = items_if_any(call), kept = {0};
    for (size_t i = 0; i < all.count && render_spend(render, 1); i++) {
        Value tested = follow(render, all.at[i], path, NONE);
        bool passes = test.kind == VALUE_OMITTED
                          ? value_is_true(tested)
                          : builtin_test(render, value_as_string(render, test, call->name).text,
                                         tested, &rest);
        if (passes != (call->variant & REJECTS))
            items_add(render, &kept, all.at[i]);
    }
    return value_generator(render, kept);
}

const Builtin LIST_FILTERS[] = {
    {"length", length},
    {"count", length},
    {"list", list},
    {"first", first},
    {"last", last},
    {"reverse", reverse},
    {"join", join, {"d", "attribute"}},
    {"items", items},
    {"sort", sort, {"reverse", "case_sensitive", "attribute"}},
    {"dictsort", dictsort, {"case_sensitive", "by", "reverse"}},
    {"unique", unique, {"case_sensitive", "attribute"}},
    {"min", extreme, {"case_sensitive", "attribute"}, .variant = OP_LESS},
    {"max", extreme, {"case_sensitive", "attribute"}, .variant = OP_GREATER},
    {"sum", sum, {"attribute", "start"}},
    {"map", map, {"attribute", "default"}, .is_variadic = true},
    {"select", choose, .is_variadic = true},
    {"reject", choose, .variant = REJECTS, .is_variadic = true},
    {"selectattr", choose, .variant = BY_ATTRIBUTE, .is_variadic = true},
    {"rejectattr", choose, .variant = BY_ATTRIBUTE | REJECTS, .is_variadic = true},
    {0},
};
