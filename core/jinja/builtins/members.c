/* The attributes that Python's types have, as the sandbox shows them, and a dict's methods. */
#include "core/base/size.h"
#include "core/jinja/builtins/builtin.h"

static Value get(const Invocation *call) {
    const Value *found = dict_find(call->render, call->self, call->at[0]);
    return found ? *found : call->at[1].kind == VALUE_OMITTED ? NONE : call->at[1];
}

static Value keys(const Invocation *call) {
    return value_items(VALUE_VIEW, call->self.dict->keys);
}

static Value values(const Invocation *call) {
    return value_items(VALUE_VIEW, call->self.dict->values);
}

static Value items(const Invocation *call) {
    return value_items(VALUE_VIEW, dict_pairs(call->render, call->self));
}

static const Builtin DICT_METHODS[] = {
    {"get", get, {"key", "default"}, 1}, {"keys", keys}, {"values", values}, {"items", items}, {0},
};

static const struct {
    unsigned kinds;
    const Builtin *methods;    /* or NULL */
    const char *mutators;      /* which the sandbox makes undefined */
    const char *unimplemented; /* the rest of Python's */
} TYPES[] = {
    {KIND(DICT), DICT_METHODS, "clear pop popitem setdefault update", "copy fromkeys"},
    {KIND(STRING), STRING_METHODS, "",
     "casefold center encode expandtabs format_map index isalnum isalpha isascii isdecimal isdigit "
     "isidentifier islower isnumeric isprintable isspace istitle isupper ljust maketrans partition "
     "rindex rjust rpartition swapcase translate zfill"},
    {KIND(LIST), NULL, "append clear extend insert pop remove reverse sort", "copy count index"},
    {KIND(TUPLE), NULL, "", "count index"},
    {KINDS_NUMBER, NULL, "",
     "as_integer_ratio bit_count bit_length conjugate denominator from_bytes fromhex hex imag "
     "is_integer numerator real to_bytes"},
    {KIND(NONE), NULL, "", ""},
};

static Value bind(Render *render, const Builtin *method, Value owner) {
    Value *self = RENDER_NEW(render, Value);
    if (!self)
        return UNDEFINED;
    *self = owner;
    return (Value){VALUE_FUNCTION, .function = {method, self}};
}

/* False if Python's object has no such attribute. */
static bool find_attribute(Render *render, Value owner, Text name, Value *attribute) {
    *attribute = value_undefined(name);
    if (owner.kind == VALUE_NAMESPACE) { /* the sandbox hides what starts with an underscore */
        const Value *found = dict_find(render, owner, value_string((String){name}));
        if (found && !text_has_prefix(name, text_of("_")))
            *attribute = *found;
        return true;
    }
    for (size_t i = 0; i < COUNT_OF(TYPES); i++) {
        if (!value_is(owner, TYPES[i].kinds))
            continue;
        if (name_is_among(name, TYPES[i].unimplemented) || text_has_prefix(name, text_of("__")))
            break;
        const Builtin *method = TYPES[i].methods ? builtin_find(TYPES[i].methods, name) : NULL;
        if (method)
            *attribute = bind(render, method, owner);
        return method || name_is_among(name, TYPES[i].mutators);
    }
    render_refuse(render, "`%.*s` of %s", QUOTED(name), value_kind_name(owner));
    return true;
}

Value member_by_dot(Render *render, Value owner, Text name) {
    Value member;
    if (value_expect(render, owner, ~KIND(UNDEFINED), "an attribute") &&
        (find_attribute(render, owner, name, &member) ||
         value_find_item(render, owner, value_string((String){name}), &member)))
        return member;
    return value_undefined(name);
}

Value member_by_brackets(Render *render, Value owner, Value key) {
    Value member;
    bool is_name = value_is(key, KINDS_TEXT);
    if (value_expect(render, owner, ~KIND(UNDEFINED), "a subscript") &&
        (value_find_item(render, owner, key, &member) ||
         (is_name && find_attribute(render, owner, key.string.text, &member))))
        return member;
    return is_name ? value_undefined(key.string.text) : UNDEFINED;
}
