#include "core/ops/hook.h"

#include <stdlib.h>
#include <string.h>

#include "core/ops/op.h"
#include "core/ops/tape.h"

static int compare_keys(const void *a, const void *b) {
    return *(const int32_t *)a - *(const int32_t *)b;
}

size_t tile_column(const Tile *tile, size_t key) {
    if (!tile->key_ids)
        return key - tile->keys.first;
    const int32_t *found = bsearch(&(int32_t){(int32_t)key}, tile->key_ids, tile->keys.count,
                                   sizeof *found, compare_keys);
    return found ? (size_t)(found - tile->key_ids) : tile->keys.count;
}

void tile_spread(const Tile *tile, const float *values, float hidden, float *line) {
    if (tile->key_ids) {
        view_fill(view_of(line, 1, tile->n_keys), hidden);
        for (size_t j = 0; j < tile->keys.count; j++)
            line[tile->key_ids[j]] = values[j];
        return;
    }
    size_t end = tile->keys.first + tile->keys.count;
    view_fill(view_of(line, 1, tile->keys.first), hidden);
    memcpy(line + tile->keys.first, values, tile->keys.count * sizeof *line);
    view_fill(view_of(line + end, 1, tile->n_keys - end), hidden);
}

bool hook_edits(const Hook *hooks) {
    while (hooks && !hooks->edit)
        hooks = hooks->next;
    return hooks != NULL;
}

void hook_expect_tiles(Run *run, const Hook *hooks, size_t n_values) {
    for (const Hook *hook = hooks; hook; hook = hook->next)
        if (hook->expect_tiles)
            hook->expect_tiles(hook, run, n_values);
}

void hook_read_tile(const Hook *hooks, const Tile *tile) {
    for (const Hook *hook = hooks; hook; hook = hook->next)
        if (hook->read_tile)
            hook->read_tile(hook, tile);
}

static void refuse_gradient(Run *run) {
    run_invalid(run, "conflicting_fields", "edits", "No gradient can be taken through this edit.");
}

void hook_edit(Run *run, const Hook *hooks, View x, const Layout *layout) {
    if (run->tape && hook_edits(hooks))
        refuse_gradient(run);
    for (const Hook *hook = hooks; hook; hook = hook->next)
        if (hook->edit && run_continue(run))
            hook->edit(hook, run, x, layout);
}

void hook_read(Run *run, const Hook *hooks, View x, const Layout *layout) {
    Tape *tape = tape_pause(run); /* a reader may compute, and release what it has computed */
    for (const Hook *hook = hooks; hook; hook = hook->next)
        if (hook->read && run_continue(run))
            hook->read(hook, run, x, layout);
    tape_resume(run, tape);
}

typedef struct {
    const Hook *hook;
    View x;
    Layout layout;
} Saved;

static void edit_backward(Run *run, void *context, View dy) {
    const Saved *saved = context;
    saved->hook->backward(saved->hook, run, dy, &saved->layout);
    tape_give(run, saved->x, dy);
}

/* On a copy, since the backward pass may read x as it was. */
static View edit_on_tape(Run *run, const Hook *hook, View x, const Layout *layout) {
    View y = op_result(run, x.n_rows, x.n_cols);
    op_copy(run, x, y);
    if (!hook->backward)
        refuse_gradient(run);
    if (run_continue(run))
        hook->edit(hook, run, y, layout);
    return tape_record(run, y, edit_backward, &(Saved){hook, x, *layout}, sizeof(Saved));
}

View op_hook(Run *run, const Hook *hooks, View x, const Layout *layout) {
    if (!run->tape)
        hook_edit(run, hooks, x, layout);
    for (const Hook *hook = hooks; run->tape && hook; hook = hook->next)
        if (hook->edit)
            x = edit_on_tape(run, hook, x, layout);
    hook_read(run, hooks, x, layout);
    return x;
}
