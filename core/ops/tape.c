#include "core/ops/tape.h"

#include <stdlib.h>

#include "core/base/size.h"
#include "core/ops/op.h"

struct Node {
    Node *previous;
    View value;
    Derivative *derivative; /* NULL for a watched input */
    void *saved;
    GradientBuffer *gradient; /* NULL until one arrives, so what leads to no result costs nothing */
};

struct GradientBuffer {
    GradientBuffer *next_spare;
    const Node *owner; /* NULL while it is a room, or spare */
    size_t capacity;
    _Alignas(64) float values[];
};

void tape_start(Run *run, Tape *tape, const Learned *learned, size_t n_learned) {
    *tape = (Tape){learned, n_learned, .start = arena_mark(&run->scratch)};
    tape->memory = (Arena){&run->budget, &run->error, run->scratch.least_block};
    run->tape = tape;
}

void tape_finish(Run *run) {
    Tape *tape = tape_pause(run);
    arena_free(&tape->memory);
    arena_release(&run->scratch, tape->start);
}

Tape *tape_pause(Run *run) {
    Tape *tape = run->tape;
    run->tape = NULL;
    return tape;
}

void tape_resume(Run *run, Tape *tape) {
    run->tape = tape;
}

View tape_record(Run *run, View y, Derivative *derivative, const void *saved, size_t size) {
    if (!run->tape)
        return y;
    Node node = {run->tape->last, y, derivative, arena_copy(&run->scratch, saved, size)};
    y.node = arena_copy(&run->scratch, &node, sizeof node);
    if (!y.node)
        return (View){0};
    run->tape->last = y.node;
    return y;
}

View tape_watch(Run *run, View x) {
    return tape_record(run, x, NULL, NULL, 0);
}

static bool takes_gradient(const Run *run, View x) {
    return x.node && run->tape && run_ok(run);
}

/* The spare that was used last and wastes little, else a new one. */
static GradientBuffer *take_buffer(Tape *tape, size_t count) {
    for (GradientBuffer **link = &tape->spare; *link; link = &(*link)->next_spare) {
        GradientBuffer *buffer = *link;
        if (buffer->capacity >= count && buffer->capacity / 2 <= count) {
            *link = buffer->next_spare;
            return buffer;
        }
    }
    GradientBuffer *buffer = arena_alloc(&tape->memory, sizeof *buffer + count * sizeof(float), 1);
    if (buffer)
        *buffer = (GradientBuffer){.capacity = count};
    return buffer;
}

static void spare_buffer(Tape *tape, GradientBuffer *buffer) {
    buffer->owner = NULL;
    buffer->next_spare = tape->spare;
    tape->spare = buffer;
}

static void adopt(Node *node, GradientBuffer *buffer) {
    node->gradient = buffer;
    buffer->owner = node;
}

static View whole_gradient(const Node *node) {
    return view_of(node->gradient->values, node->value.n_rows, node->value.n_cols);
}

View tape_room(Run *run, View x) {
    GradientBuffer *buffer =
        takes_gradient(run, x) ? take_buffer(run->tape, x.n_rows * x.n_cols) : NULL;
    return buffer ? view_of(buffer->values, x.n_rows, x.n_cols) : (View){0};
}

View tape_gradient(Run *run, View x) {
    if (!takes_gradient(run, x))
        return (View){0};
    Node *node = x.node;
    if (!node->gradient) {
        GradientBuffer *buffer = take_buffer(run->tape, node->value.n_rows * node->value.n_cols);
        if (!buffer)
            return (View){0};
        adopt(node, buffer);
        op_clear(run, whole_gradient(node));
    }
    size_t offset = (size_t)(x.data - node->value.data), stride = size_max(node->value.stride, 1);
    return view_cols(view_rows(whole_gradient(node), offset / stride, x.n_rows), offset % stride,
                     x.n_cols);
}

void tape_forget(Run *run, View x) {
    if (takes_gradient(run, x) && x.node->gradient) {
        spare_buffer(run->tape, x.node->gradient);
        x.node->gradient = NULL;
    }
}

void tape_add(Run *run, View x, View part) {
    op_add_to(run, part, tape_gradient(run, x));
}

void tape_give(Run *run, View x, View part) {
    if (!takes_gradient(run, x))
        return;
    GradientBuffer *buffer = (GradientBuffer *)part.data - 1;
    if (!x.node->gradient && x.n_rows == x.node->value.n_rows && x.n_cols == x.node->value.n_cols) {
        adopt(x.node, buffer);
        return;
    }
    tape_add(run, x, part);
    if (!buffer->owner)
        spare_buffer(run->tape, buffer);
}

TapeMark tape_mark(const Run *run) {
    return (TapeMark){run->tape ? run->tape->last : NULL};
}

void tape_backward(Run *run, TapeMark mark) {
    Tape *tape = run->tape;
    for (Node *node = tape->last; node != mark.last && run_ok(run); node = node->previous) {
        if (!node->gradient || !node->derivative)
            continue;
        ArenaMark scratch = arena_mark(&run->scratch);
        tape->last = node->previous;
        node->derivative(run, node->saved, whole_gradient(node));
        arena_release(&run->scratch, scratch);
        if (node->gradient->owner == node)
            spare_buffer(tape, node->gradient);
        node->gradient = NULL;
    }
    tape->last = mark.last;
}

static int compare_learned(const void *a, const void *b) {
    uintptr_t first = (uintptr_t)((const Learned *)a)->values;
    uintptr_t second = (uintptr_t)((const Learned *)b)->values;
    return (first > second) - (first < second);
}

void tape_sort(Learned *learned, size_t n_learned) {
    qsort(learned, n_learned, sizeof *learned, compare_learned);
}

float *tape_learned(const Run *run, const void *values) {
    const Tape *tape = run->tape;
    if (!tape || tape->n_learned == 0)
        return NULL;
    const Learned *found =
        bsearch(&(Learned){values}, tape->learned, tape->n_learned, sizeof *found, compare_learned);
    return found ? found->gradient : NULL;
}
