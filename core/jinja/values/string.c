#include "core/jinja/values/string.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <utf8proc.h>

#include "core/base/size.h"

bool draft_reserve(Draft *draft, size_t n_more) {
    size_t needed = size_add(draft->size, n_more);
    if (needed <= draft->capacity)
        return render_ok(draft->render);
    size_t capacity = size_max(needed, 2 * draft->capacity);
    char *data = render_alloc(draft->render, capacity, 1);
    Origin *origins = render_alloc(draft->render, capacity, sizeof *origins);
    if (!data || !origins)
        return false;
    if (draft->size > 0) {
        memcpy(data, draft->data, draft->size);
        memcpy(origins, draft->origins, draft->size * sizeof *origins);
    }
    *draft = (Draft){draft->render, data, origins, draft->size, capacity};
    return true;
}

static void append(Draft *draft, String string, Origin otherwise) {
    size_t size = string.text.size;
    if (size == 0 || !render_scan(draft->render, size) || !draft_reserve(draft, size))
        return;
    assert(draft->data && draft->origins);
    memcpy(draft->data + draft->size, string.text.data, size);
    Origin *origins = draft->origins + draft->size;
    if (string.origins)
        memcpy(origins, string.origins, size * sizeof *origins);
    for (size_t i = 0; !string.origins && i < size; i++)
        origins[i] = otherwise;
    draft->size += size;
}

void draft_put(Draft *draft, String string) {
    append(draft, string, 0);
}

void draft_put_text(Draft *draft, Text text, Origin origin) {
    append(draft, (String){text}, origin);
}

void draft_put_input(Draft *draft, Text text, Origin origin) {
    draft->render->n_input_bytes += text.size;
    draft_put_text(draft, text, origin);
}

void draft_put_char(Draft *draft, int32_t c, Origin origin) {
    char bytes[UTF8_MAX];
    size_t size = (size_t)utf8proc_encode_char(c, (utf8proc_uint8_t *)bytes);
    draft_put_text(draft, (Text){bytes, size}, origin);
}

void draft_printf(Draft *draft, Origin origin, const char *format, ...) {
    char text[64];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    draft_put_text(draft, text_of(text), origin);
}

String draft_string(const Draft *draft) {
    return draft->data ? (String){{draft->data, draft->size}, draft->origins} : string_of("");
}

size_t string_length(Render *render, String string) {
    size_t length = 0;
    if (render_scan(render, string.text.size))
        for (size_t at = 0; at < string.text.size; at++)
            length += !utf8_is_continuation(string.text.data[at]);
    return length;
}

String string_concat(Render *render, String left, String right) {
    Draft out = {render};
    draft_reserve(&out, left.text.size + right.text.size);
    draft_put(&out, left);
    draft_put(&out, right);
    return draft_string(&out);
}

size_t string_find(Render *render, String string, Text sought, size_t from) {
    Text text = string.text;
    const char *found = memmem(text.data + from, text.size - from, sought.data, sought.size);
    size_t at = found ? (size_t)(found - text.data) : text.size;
    return render_scan(render, at - from + sought.size) && found ? at : NOT_FOUND;
}

size_t string_find_last(Render *render, String string, Text sought, size_t end) {
    for (; end >= sought.size && render_scan(render, sought.size); end--)
        if (text_equals(text_slice(string.text, end - sought.size, end), sought))
            return end - sought.size;
    return NOT_FOUND;
}

/* Whether the character from `start` up to `end` is one to strip. */
static bool is_stripped(Render *render, Text text, size_t start, size_t end,
                        const Text *characters) {
    if (characters)
        return string_find(render, (String){*characters}, text_slice(text, start, end), 0) !=
               NOT_FOUND;
    return render_spend(render, 1) && char_is_python_space(utf8_next(text.data, &start));
}

String string_strip(Render *render, String string, StripEnds ends, const Text *characters) {
    Text text = string.text;
    size_t start = 0, end = text.size;
    while ((ends & STRIP_LEFT) && start < end &&
           is_stripped(render, text, start, start + utf8_size(text.data[start]), characters))
        start += utf8_size(text.data[start]);
    for (size_t last = end; (ends & STRIP_RIGHT) && start < end; end = last) {
        utf8_previous(text.data, &last);
        if (!is_stripped(render, text, last, end, characters))
            break;
    }
    return string_slice(string, start, end);
}

String string_replace(Render *render, String string, Text old, String new, int64_t count) {
    Draft out = {render};
    size_t copied = 0, size = string.text.size;
    for (size_t from = 0; count != 0 && from <= size; count -= count > 0) {
        size_t at = string_find(render, string, old, from);
        if (at == NOT_FOUND)
            break;
        draft_put(&out, string_slice(string, copied, at));
        draft_put(&out, new);
        from = copied = at + old.size;
        if (old.size == 0) /* which matches before each character, and at the end */
            from += at < size ? utf8_size(string.text.data[at]) : 1;
    }
    draft_put(&out, string_slice(string, copied, size));
    return draft_string(&out);
}

String string_escape(Render *render, String string) {
    static const char *const entities[128] = {
        ['&'] = "&amp;", ['<'] = "&lt;", ['>'] = "&gt;", ['\''] = "&#39;", ['"'] = "&#34;"};
    Draft out = {render};
    for (size_t at = 0; at < string.text.size && render_ok(render);) {
        Origin origin = string_origin(string, at);
        int32_t c = utf8_next(string.text.data, &at);
        if (c < 128 && entities[c])
            draft_put_text(&out, text_of(entities[c]), origin);
        else
            draft_put_char(&out, c, origin);
    }
    return draft_string(&out);
}
