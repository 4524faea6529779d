/*
 * The one way to see or change a value in the middle of a pass. Attention weights, hidden states,
 * activations, statistics and edits are all hooks, so a pass that is asked for none pays nothing.
 */
#pragma once

#include <stdint.h>

#include "core/base/view.h"
#include "core/ops/layout.h"

/* One head's scores or weights for some neighbouring queries of one sequence. */
typedef struct {
    size_t sequence, head;
    Span queries, keys; /* within the sequence; the keys outside are hidden from all the queries */
    size_t n_keys;      /* that the sequence has in all */
    View values;        /* (queries.count, keys.count) */
    size_t worker;      /* for per-thread scratch */

    /* If set, the tile is sparse: its keys.count keys are these, in rising order. */
    const int32_t *key_ids;
} Tile;

/* The key that a column of the tile's values is for. */
static inline size_t tile_key(const Tile *tile, size_t column) {
    return tile->key_ids ? (size_t)tile->key_ids[column] : tile->keys.first + column;
}

/* The other way round; keys.count or more if the key is outside the tile. */
size_t tile_column(const Tile *tile, size_t key);

/* Writes one of the tile's rows as n_keys values, with `hidden` for the keys outside it. */
void tile_spread(const Tile *tile, const float *values, float hidden, float *line);

/* Embed it first in a struct with the callback's own data. Any callback may be NULL. */
typedef struct Hook Hook;
struct Hook {
    Hook *next;

    /*
     * Changes x in place. Scores and weights come as (tokens, H * longest S), and asking for them
     * this way makes attention hold that whole matrix.
     */
    void (*edit)(const Hook *hook, Run *run, View x, const Layout *layout);

    /*
     * Turns the gradient of the edited x into that of x, in place. With no `edit`, it only sees the
     * gradient, and counts as an edit that changes nothing.
     */
    void (*backward)(const Hook *hook, Run *run, View dx, const Layout *layout);

    /* Sees x before any edit. Not for scores and weights. */
    void (*read_unedited)(const Hook *hook, Run *run, View x, const Layout *layout);

    /* Sees x after every edit. For scores and weights x is empty: all tiles have been read. */
    void (*read)(const Hook *hook, Run *run, View x, const Layout *layout);

    /* Hears how many values the largest tile has. Scratch taken here lasts until the last one. */
    void (*expect_tiles)(const Hook *hook, Run *run, size_t n_values);

    /* Sees scores or weights, after every edit, on any thread and beside other tiles. */
    void (*read_tile)(const Hook *hook, const Tile *tile);

    /* For weights: a worker then shows all the heads of its queries, in order, before any other
     * tile. */
    bool needs_heads_in_order;
};

/* `hooks` is a list, in the order of adding; NULL is the empty one. */
bool hook_edits(const Hook *hooks);
void hook_expect_tiles(Run *run, const Hook *hooks, size_t n_values);
void hook_read_tile(const Hook *hooks, const Tile *tile);
void hook_edit(Run *run, const Hook *hooks, View x, const Layout *layout);
void hook_backward(Run *run, const Hook *hooks, View dx, const Layout *layout);
void hook_read(Run *run, const Hook *hooks, View x, const Layout *layout);

/* Edits x, then shows it to the readers. Returns x, or under a tape an edited copy. */
View op_hook(Run *run, const Hook *hooks, View x, const Layout *layout);
