#include "core/ops/layout.h"

#include "core/base/size.h"

void layout_append(Layout *layout, Sequence sequence) {
    layout->sequences[layout->n_sequences++] = sequence;
    layout->n_tokens += sequence.length;
    layout->longest = size_max(layout->longest, sequence.length);
}

Layout layout_pack(Run *run, size_t n_sequences, const size_t *lengths, size_t length) {
    Layout layout = {.sequences = ARENA_NEW(&run->kept, Sequence, n_sequences)};
    for (size_t b = 0; layout.sequences && b < n_sequences; b++)
        layout_append(&layout, (Sequence){layout.n_tokens, lengths ? lengths[b] : length, b});
    return layout;
}
