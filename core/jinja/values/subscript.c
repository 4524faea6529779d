/* Indices and slices. They count characters, and from the end if they are negative. */
#include "core/jinja/values/value.h"

#define KINDS_INDEXED (KIND(STRING) | KINDS_ARRAY | KIND(RANGE))

/* The byte at which a character starts, which is at most one past the last. */
static size_t byte_of(Text text, int64_t index) {
    size_t at = 0;
    for (; index > 0; index--)
        at += utf8_size(text.data[at]);
    return at;
}

static Value substring(Value value, int64_t start, int64_t stop) {
    Text text = value.string.text;
    return value_string(string_slice(value.string, byte_of(text, start), byte_of(text, stop)));
}

bool value_find_item(Render *render, Value value, Value key, Value *item) {
    if (value.kind == VALUE_DICT) {
        const Value *found = dict_find(render, value, key);
        *item = found ? *found : UNDEFINED;
        return found;
    }
    if (value.kind == VALUE_MARKUP)
        render_refuse(render, "a subscript of %s", value_kind_name(value));
    if (!value_is(value, KINDS_INDEXED) || !value_is(key, KINDS_INTEGER))
        return false;
    int64_t length = (int64_t)value_length(render, value);
    int64_t index = key.integer < 0 ? key.integer + length : key.integer;
    if (index < 0 || index >= length)
        return false;
    *item = value.kind == VALUE_STRING ? substring(value, index, index + 1) : value.items.at[index];
    return true;
}

/* Brings one end of a slice within `first` to `last`, which are where it may lie. */
static int64_t clamp(Render *render, Value end, int64_t length, int64_t first, int64_t last) {
    int64_t index = value_as_integer(render, end, "a slice");
    index += index < 0 ? length : 0;
    return index < first ? first : index > last ? last : index;
}

Value value_slice(Render *render, Value value, Value start, Value stop, Value step) {
    int64_t stride = step.kind == VALUE_NONE ? 1 : value_as_integer(render, step, "a slice");
    if (stride == 0)
        render_fail(render, "a slice's step cannot be zero");
    if (!value_expect(render, value, KINDS_INDEXED, "a slice"))
        return UNDEFINED;
    int64_t length = (int64_t)value_length(render, value);
    int64_t first = stride > 0 ? 0 : -1, last = first + length;
    int64_t from = stride > 0 ? first : last, to = stride > 0 ? last : first;
    if (start.kind != VALUE_NONE)
        from = clamp(render, start, length, first, last);
    if (stop.kind != VALUE_NONE)
        to = clamp(render, stop, length, first, last);
    if (value.kind == VALUE_STRING && stride == 1)
        return substring(value, from, to > from ? to : from);

    Items all = value_iterate(render, value), chosen = {0};
    Draft text = {render};
    for (int64_t i = from; (stride > 0 ? i < to : i > to) && render_ok(render);) {
        if (value.kind == VALUE_STRING)
            draft_put(&text, all.at[i].string);
        else
            items_add(render, &chosen, all.at[i]);
        if (__builtin_add_overflow(i, stride, &i))
            break;
    }
    return value.kind == VALUE_STRING ? value_string(draft_string(&text))
                                      : value_items(value.kind, chosen);
}
