/* Text that remembers, byte by byte, which characters of the user's text it came from. */
#pragma once

#include "core/text/unicode.h"
#include "core/text/work.h"

/* Counts code points. */
typedef struct {
    uint32_t start, end;
} CharSpan;

typedef struct {
    Text text;
    const CharSpan *spans; /* one a byte */
} Aligned;

/* `text` aligned with itself. Empty on failure. */
Aligned aligned_start(Work *work, Text text);

static inline Aligned aligned_slice(Aligned whole, size_t start, size_t end) {
    return (Aligned){text_slice(whole.text, start, end), whole.spans + start};
}

/* What an insertion at `at` is aligned with: the character before it. `source` is not empty. */
static inline CharSpan aligned_span_before(Aligned source, size_t at) {
    return at > 0 ? source.spans[at - 1] : (CharSpan){source.spans->start, source.spans->start};
}

/* Where a step writes. Start from zero. A write that fails sets the run's error. */
typedef struct {
    Work *work;
    char *data;
    CharSpan *spans;
    size_t size, capacity;
} Draft;

/* Empties the draft and keeps its memory, for about `expected_size` bytes. */
void draft_restart(Draft *draft, Work *work, size_t expected_size);

void draft_put_char(Draft *draft, int32_t c, CharSpan span);
void draft_put_text(Draft *draft, Text text, CharSpan span);
void draft_copy(Draft *draft, Aligned source);

static inline Aligned draft_result(const Draft *draft) {
    return (Aligned){{draft->data, draft->size}, draft->spans};
}

/*
 * One character of output, and how many of the source it uses up. It is aligned with the first
 * of those, or is an insertion if there are none. The reference aligns by this count alone, even
 * where characters were reordered.
 */
typedef struct {
    int32_t c;
    uint32_t n_used;
} CharEdit;

/* `*at` is the first byte of the source not yet used. */
void draft_put_edit(Draft *draft, CharEdit edit, Aligned source, size_t *at);
