#include "core/model/memory.h"

#include "core/base/size.h"

Memory *memory_create(Run *run, size_t n_rows) {
    Memory memory = {n_rows};
    memory.lengths = ARENA_NEW(&run->kept, size_t, n_rows);
    memory.positions = ARENA_NEW(&run->kept, size_t, n_rows);
    return arena_copy(&run->kept, &memory, sizeof memory);
}

const Memory *memory_initial(Run *run, const Arch *arch, size_t n_rows) {
    size_t n_zeros = arch->positions.starts_with_zeros ? arch->positions.segments.memory_length : 0;
    Memory *memory = n_zeros ? memory_create(run, n_rows) : NULL;
    for (size_t b = 0; memory && b < n_rows; b++)
        memory->n_slots = memory->lengths[b] = n_zeros;
    return memory;
}

static size_t count_states(const Memory *memory) {
    return memory->states ? memory->n_rows * memory->n_slots : 1;
}

View memory_states(Run *run, const Memory *memory, size_t layer, size_t d_model) {
    size_t n = count_states(memory);
    return view_of(memory->states ? memory->states + layer * n * d_model
                                  : ARENA_NEW(&run->scratch, float, d_model),
                   n, d_model);
}

Origin memory_origin(const Batch *batch, const Sequence *sequence) {
    const Memory *memory = batch->memory;
    size_t n_padding = batch_first_real(batch, sequence);
    if (!memory)
        return (Origin){.first_token = n_padding};
    size_t length = memory->lengths[sequence->row];
    return (Origin){{memory->n_slots - length, length},
                    memory->n_slots + n_padding,
                    memory->positions[sequence->row]};
}

Layout memory_keys(Arena *arena, const Batch *batch) {
    if (!batch->memory)
        return batch->layout;
    Layout keys = {.sequences = ARENA_NEW(arena, Sequence, batch->layout.n_sequences)};
    for (size_t b = 0; keys.sequences && b < batch->layout.n_sequences; b++) {
        Sequence sequence = batch->layout.sequences[b];
        sequence.first = keys.n_tokens;
        *(sequence.n_past ? &sequence.n_past : &sequence.length) += batch->memory->n_slots;
        layout_append(&keys, sequence);
    }
    return keys;
}

static Segments find_segments(Run *run, const Arch *arch, const Batch *batch) {
    const Layout *layout = &batch->layout;
    size_t n_rows = 0;
    for (size_t b = 0; b < layout->n_sequences; b++)
        n_rows = size_max(n_rows, layout->sequences[b].row + 1);
    Origin *origins = ARENA_NEW(&run->scratch, Origin, n_rows);
    for (size_t b = 0; origins && b < layout->n_sequences; b++)
        origins[layout->sequences[b].row] = memory_origin(batch, &layout->sequences[b]);
    return (Segments){arch->positions.segments, origins};
}

static void find_sources(Run *run, const Batch *batch, Recall *recall) {
    const Memory *memory = batch->memory;
    size_t *sources = ARENA_NEW(&run->scratch, size_t, recall->keys.n_tokens);
    bool *is_padding = ARENA_NEW(&run->scratch, bool, recall->keys.n_tokens);
    for (size_t b = 0, key = 0; is_padding && b < batch->layout.n_sequences; b++) {
        const Sequence *sequence = &batch->layout.sequences[b];
        for (size_t slot = 0; slot < memory->n_slots; slot++)
            sources[key++] = memory->states ? sequence->row * memory->n_slots + slot : 0;
        for (size_t token = sequence->first; token < sequence->first + sequence->length; token++) {
            is_padding[key] = !batch_is_real(batch, token);
            sources[key++] = count_states(memory) + token;
        }
    }
    recall->sources = sources;
    recall->is_padding = batch->is_padding ? is_padding : NULL;
}

Recall memory_recall(Run *run, const Arch *arch, const Batch *batch) {
    Recall recall = {memory_keys(&run->scratch, batch), .is_padding = batch->is_padding};
    if (arch->positions.kind == POSITIONS_RELATIVE)
        recall.segments = find_segments(run, arch, batch);
    if (recall.keys.n_tokens > batch->layout.n_tokens)
        find_sources(run, batch, &recall);
    return recall;
}
