#include "core/text/aligned.h"

#include <utf8proc.h>

Aligned aligned_start(Work *work, Text text) {
    CharSpan *spans = work_spend(work, text.size)
                          ? arena_alloc(&work->run->scratch, text.size, sizeof *spans)
                          : NULL;
    if (!spans)
        return (Aligned){{"", 0}};
    uint32_t n_chars = 0;
    for (size_t i = 0; i < text.size; i++) {
        n_chars += !utf8_is_continuation(text.data[i]);
        spans[i] = (CharSpan){n_chars - 1, n_chars};
    }
    return (Aligned){text, spans};
}

static bool grow(Draft *draft, size_t capacity) {
    Arena *arena = &draft->work->run->scratch;
    capacity = size_max(capacity, 2 * draft->capacity) + 64;
    char *data = arena_alloc(arena, capacity, 1);
    CharSpan *spans = arena_alloc(arena, capacity, sizeof *spans);
    if (!data || !spans)
        return false;
    if (draft->size > 0) {
        memcpy(data, draft->data, draft->size);
        memcpy(spans, draft->spans, draft->size * sizeof *spans);
    }
    *draft = (Draft){draft->work, data, spans, draft->size, capacity};
    return true;
}

static bool make_room(Draft *draft, size_t size) {
    return size > 0 && work_spend(draft->work, size) &&
           (draft->size + size <= draft->capacity || grow(draft, draft->size + size));
}

void draft_restart(Draft *draft, Work *work, size_t expected_size) {
    draft->work = work;
    draft->size = 0;
    if (expected_size > draft->capacity)
        grow(draft, expected_size);
}

void draft_put_text(Draft *draft, Text text, CharSpan span) {
    if (!make_room(draft, text.size))
        return;
    for (size_t i = 0; i < text.size; i++) {
        draft->data[draft->size] = text.data[i];
        draft->spans[draft->size++] = span;
    }
}

void draft_put_char(Draft *draft, int32_t c, CharSpan span) {
    uint8_t bytes[UTF8_MAX] = {(uint8_t)c};
    size_t size = c < 0x80 ? 1 : (size_t)utf8proc_encode_char(c, bytes);
    draft_put_text(draft, (Text){(const char *)bytes, size}, span);
}

void draft_copy(Draft *draft, Aligned source) {
    if (!make_room(draft, source.text.size))
        return;
    memcpy(draft->data + draft->size, source.text.data, source.text.size);
    memcpy(draft->spans + draft->size, source.spans, source.text.size * sizeof(CharSpan));
    draft->size += source.text.size;
}

void draft_put_edit(Draft *draft, CharEdit edit, Aligned source, size_t *at) {
    bool is_insertion = edit.n_used == 0 || *at == source.text.size;
    draft_put_char(draft, edit.c,
                   is_insertion ? aligned_span_before(source, *at) : source.spans[*at]);
    for (uint32_t i = 0; i < edit.n_used && *at < source.text.size; i++)
        *at += utf8_size(source.text.data[*at]);
}
