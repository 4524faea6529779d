#include "core/text/text_row.h"

#include "core/base/size.h"

Measured measure_text(Arena *arena, Text text, OffsetUnit unit) {
    uint32_t *starts = arena_alloc(arena, text.size + 1, sizeof *starts);
    size_t n = 0;
    for (size_t at = 0; starts && at <= text.size; at++) {
        unsigned char byte = at < text.size ? (unsigned char)text.data[at] : 0;
        if (unit == OFFSET_BYTE || !utf8_is_continuation((char)byte))
            starts[n++] = (uint32_t)at;
        if (unit == OFFSET_UTF16 && byte >= 0xF0) /* the second of a surrogate pair */
            starts[n++] = (uint32_t)at;
    }
    return (Measured){text, starts, n - 1};
}

size_t measured_unit_at(const Measured *text, size_t byte) {
    size_t low = 0, high = text->n_units;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (text->starts[middle] < byte)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* As in Unicode's stream-safe text. A run may be megabytes, and each of its tokens meets it. */
enum { MOST_MARKS = 30 };

static size_t marks_after(Text text, size_t at) {
    for (size_t n = 0, next = at;
         n < MOST_MARKS && at < text.size && char_is_mark(utf8_next(text.data, &next)); n++)
        at = next;
    return at;
}

Range text_row_range(const TextRow *row, size_t first, size_t last) {
    Token from = row->tokens[first];
    Text text = row->texts[from.sequence == 1].text;
    size_t end = size_max(from.start, row->tokens[last].end);
    size_t start = spaces_after(text_slice(text, 0, end), from.start);
    end = spaces_before(text, end, start);
    return (Range){start, start < end ? marks_after(text, end) : end};
}

Quotation text_row_quote(const TextRow *row, int32_t sequence, Range range) {
    const Measured *text = &row->texts[sequence];
    return (Quotation){text_slice(text->text, range.start, range.end),
                       measured_unit_at(text, range.start), measured_unit_at(text, range.end),
                       sequence == 1};
}
