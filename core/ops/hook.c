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
    while (hooks && !hooks->edit && !hooks->backward)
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

void hook_edit(Run *run, const Hook *hooks, View x, const Layout *layout) {
    for (const Hook *hook = hooks; hook; hook = hook->next)
        if (hook->read_unedited && run_continue(run))
            hook->read_unedited(hook, run, x, layout);
    for (const Hook *hook = hooks; hook; hook = hook->next)
        if (hook->edit && run_continue(run))
            hook->edit(hook, run, x, layout);
}

/* Last to first. */
void hook_backward(Run *run, const Hook *hooks, View dx, const Layout *layout) {
    size_t n = 0;
    for (const Hook *hook = hooks; hook; hook = hook->next)
        n++;
    const Hook **all = ARENA_NEW(&run->scratch, const Hook *, n);
    for (size_t i = 0; all && i < n; i++, hooks = hooks->next)
        all[i] = hooks;
    while (all && n-- > 0)
        if (all[n]->backward && run_continue(run))
            all[n]->backward(all[n], run, dx, layout);
}

void hook_read(Run *run, const Hook *hooks, View x, const Layout *layout) {
    Tape *tape = tape_pause(run); /* a reader may compute, and release what it has computed */
    for (const Hook *hook = hooks; hook; hook = hook->next)
        if (hook->read && run_continue(run))
            hook->read(hook, run, x, layout);
    tape_resume(run, tape);
}

typedef struct {
    const Hook *hooks;
    View x;
    Layout layout;
} Saved;

static void edits_backward(Run *run, void *context, View dy) {
    const Saved *saved = context;
    hook_backward(run, saved->hooks, dy, &saved->layout);
    tape_give(run, saved->x, dy);
}

View op_hook(Run *run, const Hook *hooks, View x, const Layout *layout) {
    View y = x;
    if (run->tape && hook_edits(hooks)) { /* the backward pass may read x as it was */
        y = op_result(run, x.n_rows, x.n_cols);
        op_copy(run, x, y);
        y = tape_record(run, y, edits_backward, &(Saved){hooks, x, *layout}, sizeof(Saved));
    }
    hook_edit(run, hooks, y, layout);
    hook_read(run, hooks, y, layout);
    return y;
}
