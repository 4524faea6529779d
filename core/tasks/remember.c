#include "core/tasks/remember.h"

#include "core/base/size.h"

typedef struct {
    Hook hook;
    const Batch *batch;
    Memory *next;
    const Result *result;
    size_t layer;
} Keeper;

/* Among the rows of the batch's views. */
static Span real_tokens(const Batch *batch, const Sequence *sequence) {
    size_t end = sequence->length - sequence->n_trailing;
    size_t first = size_min(batch_first_real(batch, sequence), end);
    return (Span){sequence->first + first, end - first};
}

/* The slots of one layer and row. */
static View slots_of(const Memory *memory, size_t layer, size_t row, size_t width) {
    return view_of(memory->states + (layer * memory->n_rows + row) * memory->n_slots * width,
                   memory->n_slots, width);
}

static View last_rows(View view, size_t count) {
    return view_rows(view, view.n_rows - count, count);
}

static void keep(const Hook *hook, Run *run, View x, const Layout *layout) {
    const Keeper *keeper = (const Keeper *)hook;
    const Memory *old = keeper->batch->memory;
    Memory *next = keeper->next;
    next->states = keeper->result->data; /* which had no room yet when the rest was planned */
    for (size_t b = 0; b < layout->n_sequences; b++) {
        Span tokens = real_tokens(keeper->batch, &layout->sequences[b]);
        size_t n_new = size_min(tokens.count, next->lengths[b]), n_old = next->lengths[b] - n_new;
        View slots = slots_of(next, keeper->layer, b, x.n_cols);
        op_copy(run, view_rows(x, tokens.first + tokens.count - n_new, n_new),
                last_rows(slots, n_new));
        if (old && old->states)
            op_copy(run, last_rows(slots_of(old, keeper->layer, b, x.n_cols), n_old),
                    view_rows(slots, slots.n_rows - next->lengths[b], n_old));
    }
}

const Memory *remember_attach(Run *run, const Arch *arch, const Batch *batch, Hooks *hooks,
                              Results *results) {
    Memory *next = memory_create(run, batch->layout.n_sequences);
    if (!next)
        return NULL;
    next->n_slots = 1; /* a tensor has no empty axis */
    for (size_t b = 0; b < next->n_rows; b++) {
        const Sequence *sequence = &batch->layout.sequences[b];
        Origin origin = memory_origin(batch, sequence);
        size_t n_read = real_tokens(batch, sequence).count;
        next->positions[b] = origin.position + n_read;
        next->lengths[b] =
            size_min(origin.memory.count + n_read,
                     segments_n_remembered(arch->positions.segments, next->positions[b]));
        next->n_slots = size_max(next->n_slots, next->lengths[b]);
    }
    Shape shape = SHAPE(arch->n_layers[0], next->n_rows, next->n_slots, arch->d_model);
    const Result *result = results_add(
        run, results,
        (Result){.group = "memory", .name = "states", .shape = shape, .needs_zeroes = true});
    for (size_t layer = 0; layer < arch->n_layers[0]; layer++) {
        Keeper keeper = {{.read = keep}, batch, next, result, layer};
        hooks_add(run, hooks, arch, (Site){0, layer, POINT_RESID_PRE},
                  arena_copy(&run->kept, &keeper, sizeof keeper));
    }
    return next;
}
