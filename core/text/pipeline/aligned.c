#include "core/text/pipeline/aligned.h"

#include <utf8proc.h>

AlignedText aligned_start(Workspace *ws, Text text) {
    CharSpan *spans = workspace_spend(ws, text.size)
                          ? arena_alloc(&ws->run->scratch, text.size, sizeof *spans)
                          : NULL;
    if (!spans)
        return (AlignedText){{"", 0}};
    uint32_t n_chars = 0;
    for (size_t i = 0; i < text.size; i++) {
        n_chars += !utf8_is_continuation(text.data[i]);
        spans[i] = (CharSpan){n_chars - 1, n_chars};
    }
    return (AlignedText){text, spans};
}

bool aligned_touches(AlignedText text, const bool *flags) {
    for (size_t at = 0; flags && at < text.text.size; at++)
        for (uint32_t i = text.spans[at].start; i < text.spans[at].end; i++)
            if (flags[i])
                return true;
    return false;
}

static bool grow(Builder *builder, size_t capacity) {
    Arena *arena = &builder->ws->run->scratch;
    capacity = size_max(capacity, 2 * builder->capacity) + 64;
    char *data = arena_alloc(arena, capacity, 1);
    CharSpan *spans = arena_alloc(arena, capacity, sizeof *spans);
    if (!data || !spans)
        return false;
    if (builder->size > 0) {
        memcpy(data, builder->data, builder->size);
        memcpy(spans, builder->spans, builder->size * sizeof *spans);
    }
    builder->data = data;
    builder->spans = spans;
    builder->capacity = capacity;
    return true;
}

static bool make_room(Builder *builder, size_t size) {
    return size > 0 && workspace_spend(builder->ws, size) &&
           (builder->size + size <= builder->capacity || grow(builder, builder->size + size));
}

void builder_restart(Builder *builder, Workspace *ws, size_t expected_size) {
    builder->ws = ws;
    builder->size = 0;
    if (expected_size > builder->capacity)
        grow(builder, expected_size);
}

void builder_put_text(Builder *builder, Text text, CharSpan span) {
    if (!make_room(builder, text.size))
        return;
    for (size_t i = 0; i < text.size; i++) {
        builder->data[builder->size] = text.data[i];
        builder->spans[builder->size++] = span;
    }
}

void builder_put_char(Builder *builder, int32_t c, CharSpan span) {
    uint8_t bytes[UTF8_MAX] = {(uint8_t)c};
    size_t size = c < 0x80 ? 1 : (size_t)utf8proc_encode_char(c, bytes);
    builder_put_text(builder, (Text){(const char *)bytes, size}, span);
}

void builder_copy(Builder *builder, AlignedText source) {
    if (!make_room(builder, source.text.size))
        return;
    memcpy(builder->data + builder->size, source.text.data, source.text.size);
    memcpy(builder->spans + builder->size, source.spans, source.text.size * sizeof(CharSpan));
    builder->size += source.text.size;
}

void builder_put_edit(Builder *builder, CharEdit edit, AlignedText source, size_t *at) {
    bool is_insertion = edit.n_used == 0 || *at == source.text.size;
    builder_put_char(builder, edit.c,
                     is_insertion ? aligned_span_before(source, *at) : source.spans[*at]);
    for (uint32_t i = 0; i < edit.n_used && *at < source.text.size; i++)
        *at += utf8_size(source.text.data[*at]);
}
