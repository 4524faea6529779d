/* Python's ==, < and `in`. */
#include "core/base/size.h"
#include "core/jinja/values/value.h"

/* Wide enough for every integer and every float. */
static long double number_of(Value value) {
    return value.kind == VALUE_FLOAT ? (long double)value.number : (long double)value.integer;
}

static bool both_are(Value left, Value right, unsigned kinds) {
    return value_is(left, kinds) && value_is(right, kinds);
}

/* How many items at their starts are equal. */
static size_t count_common(Render *render, Items left, Items right) {
    size_t n = 0;
    while (n < left.count && n < right.count && value_equals(render, left.at[n], right.at[n]))
        n++;
    return n;
}

static bool dicts_are_equal(Render *render, Value left, Value right) {
    const Dict *own = left.dict;
    for (size_t i = 0; i < own->values.count; i++) {
        const Value *other = dict_find(render, right, own->keys.at[i]);
        if (!other || !value_equals(render, own->values.at[i], *other))
            return false;
    }
    return own->values.count == right.dict->values.count;
}

static bool are_equal(Render *render, Value left, Value right) {
    if (both_are(left, right, KINDS_TEXT))
        return left.string.text.size == right.string.text.size &&
               render_scan(render, left.string.text.size) &&
               text_equals(left.string.text, right.string.text);
    if (both_are(left, right, KINDS_NUMBER))
        return number_of(left) == number_of(right);
    if (left.kind != right.kind)
        return false;
    if (value_is(left, KINDS_ARRAY | KIND(RANGE)))
        return left.items.count == right.items.count &&
               count_common(render, left.items, right.items) == left.items.count;
    if (left.kind == VALUE_DICT)
        return dicts_are_equal(render, left, right);
    if (!value_is(left, KIND(UNDEFINED) | KIND(NONE)))
        render_refuse(render, "comparing %s with another", value_kind_name(left));
    return true;
}

bool value_equals(Render *render, Value left, Value right) {
    if (!render_enter(render))
        return false;
    bool is_equal = are_equal(render, left, right);
    render_leave(render);
    return is_equal;
}

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static int order(Render *render, Value left, Value right) {
    if (both_are(left, right, KINDS_NUMBER))
        return ORDER(number_of(left), number_of(right));
    if (both_are(left, right, KINDS_TEXT)) { /* UTF-8 sorts as its code points do */
        Text a = left.string.text, b = right.string.text;
        size_t size = size_min(a.size, b.size);
        int difference = render_scan(render, size) ? memcmp(a.data, b.data, size) : 0;
        return difference ? ORDER(difference, 0) : ORDER(a.size, b.size);
    }
    if (left.kind == right.kind && value_is(left, KINDS_ARRAY)) {
        size_t n = count_common(render, left.items, right.items);
        return n < left.items.count && n < right.items.count
                   ? value_order(render, left.items.at[n], right.items.at[n])
                   : ORDER(left.items.count, right.items.count);
    }
    render_fail(render, "%s and %s have no order", value_kind_name(left), value_kind_name(right));
    return 0;
}

int value_order(Render *render, Value left, Value right) {
    if (!render_enter(render))
        return 0;
    int result = order(render, left, right);
    render_leave(render);
    return result;
}

bool value_contains(Render *render, Value container, Value item) {
    if (value_is(container, KINDS_TEXT)) {
        Text sought = value_as_string(render, item, "`in` with a string").text;
        return string_find(render, container.string, sought, 0) != NOT_FOUND;
    }
    if (container.kind == VALUE_DICT)
        return dict_find(render, container, item);
    Items items = value_iterate(render, container);
    for (size_t i = 0; i < items.count && render_ok(render); i++)
        if (value_equals(render, items.at[i], item))
            return true;
    return false;
}

/* By insertion: templates sort a handful of keys, and a comparison may fail. */
void items_sort(Render *render, Items items, Items keys, bool is_reversed) {
    int wrong_way = is_reversed ? -1 : 1;
    for (size_t i = 1; i < items.count && render_ok(render); i++) {
        Value item = items.at[i], key = keys.at[i];
        size_t at = i;
        for (; at > 0 && value_order(render, keys.at[at - 1], key) == wrong_way; at--) {
            items.at[at] = items.at[at - 1];
            keys.at[at] = keys.at[at - 1];
        }
        items.at[at] = item;
        keys.at[at] = key;
    }
}
