#include "core/jinja/values/value.h"

#include <assert.h>
#include <math.h>

#include "core/base/size.h"

Value value_float(Render *render, double number) {
    if (!isfinite(number))
        render_refuse(render, "a number that is not finite");
    return (Value){VALUE_FLOAT, .number = isfinite(number) ? number : 0};
}

Value value_generator(Render *render, Items items) {
    Generator *generator = RENDER_NEW(render, Generator);
    if (!generator)
        return UNDEFINED;
    generator->items = items;
    return (Value){VALUE_GENERATOR, .generator = generator};
}

Value value_dict(Render *render) {
    Dict *dict = RENDER_NEW(render, Dict);
    return dict ? (Value){VALUE_DICT, .dict = dict} : UNDEFINED;
}

Value value_from_text(Render *render, Text text, Origin origin) {
    Draft copy = {render};
    draft_put_input(&copy, text, origin);
    return value_string(draft_string(&copy));
}

static Value dict_from_json(Render *render, const json_t *object, Origin origin) {
    Value dict = value_dict(render);
    const char *key;
    size_t size;
    json_t *member;
    json_object_keylen_foreach ((json_t *)object, key, size, member) {
        if (dict.kind != VALUE_DICT)
            break;
        items_add(render, &dict.dict->keys, value_from_text(render, (Text){key, size}, origin));
        items_add(render, &dict.dict->values, value_from_json(render, member, origin));
    }
    return render_ok(render) ? dict : UNDEFINED;
}

Value value_from_json(Render *render, const json_t *json, Origin origin) {
    render->n_input_bytes += 4; /* about what a small value takes, with its punctuation */
    if (!render_enter(render))
        return UNDEFINED;
    Value value = NONE;
    if (json_is_object(json)) {
        value = dict_from_json(render, json, origin);
    } else if (json_is_array(json)) {
        value = value_items(VALUE_LIST, (Items){0});
        for (size_t i = 0; i < json_array_size(json); i++)
            items_add(render, &value.items,
                      value_from_json(render, json_array_get(json, i), origin));
    } else if (json_is_string(json)) {
        value = value_from_text(render, (Text){json_string_value(json), json_string_length(json)},
                                origin);
    } else if (json_is_integer(json)) {
        value = value_integer(json_integer_value(json));
    } else if (json_is_real(json)) {
        value = value_float(render, json_real_value(json));
    } else if (json_is_boolean(json)) {
        value = value_bool(json_is_true(json));
    }
    render_leave(render);
    return value;
}

void items_add(Render *render, Items *items, Value item) {
    assert(items->at || (items->count == 0 && items->capacity == 0));
    if (!render_spend(render, 1))
        return;
    if (items->count == items->capacity) {
        size_t capacity = size_max(2, 2 * items->capacity);
        Value *at = render_alloc(render, capacity, sizeof *at);
        if (!at)
            return;
        if (items->count > 0)
            memcpy(at, items->at, items->count * sizeof *at);
        *items = (Items){at, items->count, capacity};
    }
    items->at[items->count++] = item;
}

Value *dict_find(Render *render, Value dict, Value key) {
    const unsigned keys = KINDS_TEXT | KINDS_NUMBER | KIND(NONE) | KIND(UNDEFINED);
    if (!value_is(dict, KIND(DICT) | KIND(NAMESPACE)) ||
        !value_expect(render, key, keys, "a dict's key"))
        return NULL;
    for (size_t i = 0; i < dict.dict->values.count && render_ok(render); i++)
        if (value_equals(render, dict.dict->keys.at[i], key))
            return &dict.dict->values.at[i];
    return NULL;
}

void dict_set(Render *render, Value dict, Value key, Value value) {
    Value *known = dict_find(render, dict, key);
    if (known) {
        *known = value;
    } else if (value_is(dict, KIND(DICT) | KIND(NAMESPACE))) {
        items_add(render, &dict.dict->keys, key);
        items_add(render, &dict.dict->values, value);
    }
}

Items dict_pairs(Render *render, Value dict) {
    Items pairs = {0};
    for (size_t i = 0; i < dict.dict->values.count && render_ok(render); i++) {
        Items pair = {0};
        items_add(render, &pair, dict.dict->keys.at[i]);
        items_add(render, &pair, dict.dict->values.at[i]);
        items_add(render, &pairs, value_items(VALUE_TUPLE, pair));
    }
    return pairs;
}

const char *value_kind_name(Value value) {
    static const char *const names[] = {
        [VALUE_UNDEFINED] = "an undefined value",
        [VALUE_NONE] = "none",
        [VALUE_BOOL] = "a boolean",
        [VALUE_INTEGER] = "an integer",
        [VALUE_FLOAT] = "a float",
        [VALUE_STRING] = "a string",
        [VALUE_MARKUP] = "a string marked as safe",
        [VALUE_LIST] = "a list",
        [VALUE_TUPLE] = "a tuple",
        [VALUE_RANGE] = "a range",
        [VALUE_VIEW] = "a dict's view",
        [VALUE_GENERATOR] = "a generator",
        [VALUE_DICT] = "a dict",
        [VALUE_NAMESPACE] = "a namespace",
        [VALUE_LOOP] = "a loop",
        [VALUE_MACRO] = "a macro",
        [VALUE_FUNCTION] = "a function",
        [VALUE_OMITTED] = "nothing",
    };
    return names[value.kind];
}

bool value_expect(Render *render, Value value, unsigned kinds, const char *user) {
    if (value_is(value, kinds))
        return render_ok(render);
    if (value.kind == VALUE_UNDEFINED && value.name.size > 0)
        render_fail(render, "`%.*s` is undefined", QUOTED(value.name));
    else
        render_fail(render, "%s cannot take %s", user, value_kind_name(value));
    return false;
}

int64_t value_as_integer(Render *render, Value value, const char *user) {
    return value_expect(render, value, KINDS_INTEGER, user) ? value.integer : 0;
}

String value_as_string(Render *render, Value value, const char *user) {
    return value_expect(render, value, KINDS_TEXT, user) ? value.string : string_of("");
}

bool value_is_true(Value value) {
    if (value_is(value, KINDS_INTEGER))
        return value.integer != 0;
    if (value_is(value, KINDS_TEXT))
        return value.string.text.size > 0;
    if (value_is(value, KINDS_ITEMS))
        return value.items.count > 0;
    if (value.kind == VALUE_FLOAT)
        return value.number != 0;
    if (value.kind == VALUE_DICT)
        return value.dict->keys.count > 0;
    return !value_is(value, KIND(UNDEFINED) | KINDS_ABSENT);
}

size_t value_length(Render *render, Value value) {
    if (value_is(value, KINDS_TEXT))
        return string_length(render, value.string);
    if (!value_expect(render, value, KINDS_ITEMS | KIND(DICT) | KIND(UNDEFINED), "`length`"))
        return 0;
    return value_iterate(render, value).count;
}

static Items characters_of(Render *render, String string) {
    Items characters = {0};
    for (size_t at = 0, end; at < string.text.size && render_ok(render); at = end) {
        end = at + utf8_size(string.text.data[at]);
        items_add(render, &characters, value_string(string_slice(string, at, end)));
    }
    return characters;
}

Items value_iterate(Render *render, Value value) {
    if (value_is(value, KINDS_ITEMS))
        return value.items;
    if (value_is(value, KINDS_TEXT))
        return characters_of(render, value.string);
    if (value.kind == VALUE_DICT)
        return value.dict->keys;
    if (value.kind == VALUE_GENERATOR) {
        /* Ours are computed at once, so how much of one Python would have left is not known. */
        if (value.generator->is_spent)
            render_refuse(render, "reading a generator twice");
        value.generator->is_spent = true;
        return value.generator->items;
    }
    if (value.kind != VALUE_UNDEFINED)
        render_fail(render, "%s has no items to go through", value_kind_name(value));
    return (Items){0};
}
