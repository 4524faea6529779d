#include "core/tasks/attention/merge.h"

#include <string.h>

#include "core/base/size.h"
#include "core/kernels/kernels.h"
#include "core/ops/op.h"

/* The heads so far of one worker's tile. */
typedef struct {
    _Alignas(64) size_t n_merged;
    size_t n_keys;
    float *values;    /* (queries, n_keys) */
    int32_t *key_ids; /* of a sparse tile, in which each head has keys of its own */
} Partial;

typedef struct {
    Hook hook;
    HeadChoice heads;
    size_t n_keys;
    const Hook *reader;
    Partial *partials;
} Relay;

/* A sparse line can grow to every key as heads are added. */
static void make_room(const Hook *hook, Run *run, size_t n_values) {
    const Relay *relay = (const Relay *)hook;
    for (size_t i = 0; i < pool_width(run->options.pool); i++) {
        relay->partials[i].values = op_result(run, 1, size_max(n_values, relay->n_keys)).data;
        relay->partials[i].key_ids = arena_alloc(&run->scratch, relay->n_keys, sizeof(int32_t));
    }
}

static float larger(float so_far, float value) {
    return is_new_maximum(so_far, value) ? value : so_far;
}

void merge_line(Merging merging, float *so_far, const float *values, size_t n) {
    if (merging == MERGE_MEAN)
        kernels.add(so_far, values, so_far, n);
    else
        for (size_t j = 0; j < n; j++)
            so_far[j] = larger(so_far[j], values[j]);
}

static void add_dense(Merging merge, const Tile *tile, Partial *partial) {
    size_t n = partial->n_keys = tile->keys.count;
    for (size_t i = 0; i < tile->queries.count; i++) {
        const float *values = view_row(tile->values, i);
        float *line = partial->values + i * n;
        if (partial->n_merged == 0)
            memcpy(line, values, n * sizeof *line);
        else
            merge_line(merge, line, values, n);
    }
}

static size_t count_union(const Tile *tile, const Partial *partial) {
    size_t n = partial->n_keys + tile->keys.count;
    for (size_t i = 0, j = 0; i < partial->n_keys && j < tile->keys.count;) {
        int32_t old = partial->key_ids[i], fresh = tile->key_ids[j];
        n -= old == fresh;
        i += old <= fresh;
        j += fresh <= old;
    }
    return n;
}

/* Two rising lists of keys become one, from the back. A key that a head lacks has weight 0. */
static void add_sparse(Merging merge, const Tile *tile, Partial *partial) {
    size_t n_old = partial->n_keys, at = partial->n_keys = count_union(tile, partial);
    for (size_t n_fresh = tile->keys.count; n_fresh > 0;) {
        int32_t old = n_old ? partial->key_ids[n_old - 1] : -1, fresh = tile->key_ids[n_fresh - 1];
        float so_far = old >= fresh ? partial->values[--n_old] : 0;
        float value = fresh >= old ? tile->values.data[--n_fresh] : 0;
        partial->key_ids[--at] = old > fresh ? old : fresh;
        partial->values[at] = merge == MERGE_MEAN ? so_far + value : larger(so_far, value);
    }
}

static void relay_tile(const Hook *hook, const Tile *tile) {
    const Relay *relay = (const Relay *)hook;
    HeadChoice heads = relay->heads;
    Partial *partial = &relay->partials[tile->worker];
    if (tile->head == 0)
        partial->n_merged = partial->n_keys = 0;
    for (size_t h = 0; h < indices_count(heads.chosen, heads.n_heads); h++)
        if (indices_at(heads.chosen, h, heads.n_heads) == tile->head) {
            (tile->key_ids ? add_sparse : add_dense)(heads.merge, tile, partial);
            partial->n_merged++;
        }
    if (tile->head + 1 < heads.n_heads)
        return;
    Tile merged = *tile;
    merged.head = 0;
    merged.keys.count = partial->n_keys;
    merged.values = view_of(partial->values, tile->queries.count, partial->n_keys);
    merged.key_ids = tile->key_ids ? partial->key_ids : NULL;
    if (heads.merge == MERGE_MEAN)
        kernels.scale(partial->values, 1 / (float)partial->n_merged, partial->values,
                      tile->queries.count * partial->n_keys);
    relay->reader->read_tile(relay->reader, &merged);
}

static void relay_end(const Hook *hook, Run *run, View x, const Layout *layout) {
    hook_read(run, ((const Relay *)hook)->reader, x, layout);
}

Hook *merge_hook(Run *run, HeadChoice heads, size_t n_keys, Hook *reader) {
    if (heads.merge == MERGE_NONE)
        return reader;
    Hook hook = {.read = relay_end,
                 .expect_tiles = make_room,
                 .read_tile = relay_tile,
                 .needs_heads_in_order = true};
    Partial *partials = ARENA_NEW(&run->kept, Partial, pool_width(run->options.pool));
    return arena_copy(&run->kept, &(Relay){hook, heads, n_keys, reader, partials}, sizeof(Relay));
}
