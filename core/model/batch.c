#include "core/model/batch.h"

void batch_set_padding(Batch *batch, bool *is_padding) {
    batch->is_padding = is_padding;
    for (size_t b = 0; is_padding && b < batch->layout.n_sequences; b++) {
        Sequence *sequence = &batch->layout.sequences[b];
        size_t end = sequence->length;
        while (end > 0 && is_padding[sequence->first + end - 1])
            end--;
        sequence->n_trailing = sequence->length - end;
        sequence->n_leading = batch_first_real(batch, sequence);
    }
}

size_t batch_first_real(const Batch *batch, const Sequence *sequence) {
    size_t i = 0;
    while (i < sequence->length && !batch_is_real(batch, sequence->first + i))
        i++;
    return i;
}

Layout batch_keys(Arena *arena, const Batch *batch) {
    if (batch->n_memory == 0)
        return batch->layout;
    Layout keys = {.sequences = ARENA_NEW(arena, Sequence, batch->layout.n_sequences)};
    for (size_t b = 0; keys.sequences && b < batch->layout.n_sequences; b++) {
        Sequence sequence = batch->layout.sequences[b];
        sequence.first = keys.n_tokens;
        if (sequence.n_past > 0)
            sequence.n_past += batch->n_memory;
        else
            sequence.length += batch->n_memory;
        layout_append(&keys, sequence);
    }
    return keys;
}

/* RoBERTa goes by the ids, not by the mask. */
static void count_past_pad_id(const Batch *batch, const Sequence *sequence, int32_t pad,
                              int32_t *positions) {
    int32_t last = pad + (int32_t)sequence->n_past;
    for (size_t i = sequence->first; i < sequence->first + sequence->length; i++)
        positions[i] = batch->ids && batch->ids[i] == pad ? pad : ++last;
}

const int32_t *batch_positions(Run *run, const Batch *batch, const Arch *arch) {
    if (batch->positions)
        return batch->positions;
    int32_t *positions = ARENA_NEW(&run->scratch, int32_t, batch->layout.n_tokens);
    for (size_t b = 0; positions && b < batch->layout.n_sequences; b++) {
        const Sequence *sequence = &batch->layout.sequences[b];
        if (arch->positions.follow_pad_id) {
            count_past_pad_id(batch, sequence, arch->ids.pad, positions);
            continue;
        }
        /* So that left padding changes nothing in a decoder-only model. */
        size_t start = arch->kind == ARCH_DECODER ? batch_first_real(batch, sequence) : 0;
        size_t next = sequence->n_past, end = sequence->length - sequence->n_trailing;
        for (size_t i = start; i < sequence->length; i++) {
            positions[sequence->first + i] = (int32_t)next;
            next += !arch->positions.skip_padding || i >= end ||
                    batch_is_real(batch, sequence->first + i);
        }
    }
    return positions;
}

Batch batch_shift_right(Run *run, const Layout *layout, const int32_t *labels, const Arch *arch) {
    Batch batch = {.layout = *layout};
    batch.layout.sequences = ARENA_NEW(&run->kept, Sequence, layout->n_sequences);
    batch.ids = ARENA_NEW(&run->kept, int32_t, layout->n_tokens);
    if (!run_ok(run))
        return (Batch){0};
    bool has_pad = arch->ids.pad != NO_ID && (size_t)arch->ids.pad < arch_vocab_size(arch, 1);
    for (size_t b = 0; b < layout->n_sequences; b++) {
        Sequence sequence = layout->sequences[b];
        sequence.n_trailing = sequence.n_leading = 0;
        batch.layout.sequences[b] = sequence;
        batch.ids[sequence.first] = arch->ids.start;
        for (size_t i = sequence.first + 1; i < sequence.first + sequence.length; i++)
            batch.ids[i] = labels[i - 1] >= 0 ? labels[i - 1] : has_pad ? arch->ids.pad : 0;
    }
    return batch;
}
