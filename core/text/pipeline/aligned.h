/*
 * Text that knows, byte by byte, which characters of the user's text it came from: the
 * NormalizedString of `tokenizers`. Every step carries the alignment along, so a token's offsets
 * are those of its first and last bytes, whatever was inserted, dropped or reordered on the way.
 */
#pragma once

#include <assert.h>

#include "core/text/unicode.h"
#include "core/text/workspace.h"

/* Counts code points. */
typedef struct {
    uint32_t start, end;
} CharSpan;

typedef struct {
    Text text;
    const CharSpan *spans; /* (text.size) */
} AlignedText;

/* `text` aligned with itself. Empty on failure. */
AlignedText aligned_start(Workspace *ws, Text text);

static inline AlignedText aligned_slice(AlignedText whole, size_t start, size_t end) {
    assert(start <= end && end <= whole.text.size);
    return (AlignedText){text_slice(whole.text, start, end), whole.spans + start};
}

/* What an insertion at `at` is aligned with: the character before it. */
static inline CharSpan aligned_span_before(AlignedText source, size_t at) {
    assert(source.text.size > 0);
    return at > 0 ? source.spans[at - 1] : (CharSpan){source.spans->start, source.spans->start};
}

/* Whether it came from any character that has its flag set. `flags` may be NULL. */
bool aligned_touches(AlignedText text, const bool *flags);

/* Where a step writes. Start from zero. A write that fails sets the run's error. */
typedef struct {
    Workspace *ws;
    char *data;      /* (capacity) */
    CharSpan *spans; /* (capacity) */
    size_t size, capacity;
} Builder;

/* Empties the builder and keeps its memory, for about `expected_size` bytes. */
void builder_restart(Builder *builder, Workspace *ws, size_t expected_size);

void builder_put_char(Builder *builder, int32_t c, CharSpan span);
void builder_put_text(Builder *builder, Text text, CharSpan span);
void builder_copy(Builder *builder, AlignedText source);

static inline AlignedText builder_result(const Builder *builder) {
    return (AlignedText){{builder->data, builder->size}, builder->spans};
}

/*
 * One character of output, and how many of the source it uses up. It is aligned with the first
 * of those, or is an insertion if there are none. `tokenizers` aligns by this count alone, even
 * where characters were reordered.
 */
typedef struct {
    int32_t c;
    uint32_t n_used;
} CharEdit;

/* `*at` is the first byte of the source not yet used. */
void builder_put_edit(Builder *builder, CharEdit edit, AlignedText source, size_t *at);
