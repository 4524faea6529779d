/* The memory that a batch starts from, and the one that it leaves: see xl.h. */
#include "core/base/size.h"
#include "core/variants/xl/xl.h"

Memory *memory_create(Run *run, size_t n_rows) {
    Memory memory = {.n_rows = n_rows};
    memory.lengths = ARENA_NEW(&run->kept, size_t, n_rows);
    memory.positions = ARENA_NEW(&run->kept, size_t, n_rows);
    return arena_copy(&run->kept, &memory, sizeof memory);
}

void xl_give(Run *run, Xl xl, Batch *batch) {
    if (!xl.memory && xl.starts_with_zeros && xl.segments.memory_length > 0) {
        Memory *zeros = memory_create(run, batch->layout.n_sequences);
        for (size_t b = 0; zeros && b < zeros->n_rows; b++)
            zeros->n_slots = zeros->lengths[b] = xl.segments.memory_length;
        xl.memory = zeros;
    }
    batch->variant = arena_copy(&run->kept, &xl, sizeof xl);
    batch->n_memory = xl.memory ? xl.memory->n_slots : 0;
}

Origin memory_origin(const Batch *batch, const Sequence *sequence) {
    const Memory *memory = batch->n_memory ? xl_of(batch->variant)->memory : NULL;
    Origin origin = {.first_token = batch->n_memory + batch_first_real(batch, sequence)};
    if (memory) {
        size_t length = memory->lengths[sequence->row];
        origin.memory = (Span){memory->n_slots - length, length};
        origin.position = memory->positions[sequence->row];
    }
    return origin;
}

typedef struct {
    Hook hook;
    const Batch *batch;
    const Memory *next;
    size_t layer;
} Keeper;

/* Among the rows of the batch's views. */
static Span real_tokens(const Batch *batch, const Sequence *sequence) {
    size_t end = sequence->length - sequence->n_trailing;
    size_t first = size_min(batch_first_real(batch, sequence), end);
    return (Span){sequence->first + first, end - first};
}

/* The last `count` slots of one layer and row. */
static View last_slots(const Memory *memory, size_t layer, size_t row, size_t count, size_t d) {
    size_t end = (layer * memory->n_rows + row + 1) * memory->n_slots;
    return view_of(memory->states + (end - count) * d, count, d);
}

/* The newest of the old states, then the newest tokens. */
static void keep(const Hook *hook, Run *run, View x, const Layout *layout) {
    const Keeper *keeper = (const Keeper *)hook;
    const Memory *old = xl_of(keeper->batch->variant)->memory, *next = keeper->next;
    for (size_t b = 0; b < layout->n_sequences; b++) {
        Span tokens = real_tokens(keeper->batch, &layout->sequences[b]);
        size_t n_new = size_min(tokens.count, next->lengths[b]), n_old = next->lengths[b] - n_new;
        View slots = last_slots(next, keeper->layer, b, next->lengths[b], x.n_cols);
        if (old && old->states)
            op_copy(run, last_slots(old, keeper->layer, b, n_old, x.n_cols),
                    view_rows(slots, 0, n_old));
        op_copy(run, view_rows(x, tokens.first + tokens.count - n_new, n_new),
                view_rows(slots, n_old, n_new));
    }
}

Memory *memory_attach(Run *run, const Arch *arch, const Batch *batch, Hooks *hooks) {
    Memory *next = memory_create(run, batch->layout.n_sequences);
    if (!next)
        return NULL;
    Segmenting rule = xl_of(batch->variant)->segments;
    next->n_slots = 1; /* a tensor has no empty axis */
    for (size_t b = 0; b < next->n_rows; b++) {
        const Sequence *sequence = &batch->layout.sequences[b];
        Origin origin = memory_origin(batch, sequence);
        size_t n_read = real_tokens(batch, sequence).count;
        next->positions[b] = origin.position + n_read;
        next->lengths[b] = size_min(origin.memory.count + n_read,
                                    segments_memory_needed(rule, next->positions[b]));
        next->n_slots = size_max(next->n_slots, next->lengths[b]);
    }
    for (size_t layer = 0; layer < arch->n_layers[0]; layer++) {
        Keeper keeper = {{.read = keep}, batch, next, layer};
        hooks_add(run, hooks, arch, (Site){0, layer, POINT_RESID_PRE},
                  arena_copy(&run->kept, &keeper, sizeof keeper));
    }
    return next;
}
