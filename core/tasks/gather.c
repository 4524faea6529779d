#include "core/tasks/gather.h"

#include <math.h>

#include "core/kernels/kernels.h"
#include "core/ops/op.h"

typedef struct {
    Hook hook;
    const Gather *gather;
    GatherDone *done;
    void *context;
    size_t slot;
} Gatherer;

size_t gather_n_heads(const Gather *gather) {
    return gather->merge == HEADS_APART ? indices_count(gather->heads, gather->n_heads) : 1;
}

void gather_start(Run *run, Gather *gather) {
    gather->weights =
        op_result(run, gather->queries->n_tokens, gather_n_heads(gather) * gather->keys->longest);
}

View gather_matrix(const Gather *gather, size_t sequence, size_t head) {
    const Sequence *queries = &gather->queries->sequences[sequence];
    return view_cols(view_rows(gather->weights, queries->first, queries->length),
                     head * gather->keys->longest, gather->keys->sequences[sequence].length);
}

static void merge_line(HeadMerge merge, const float *values, float *line, size_t n) {
    if (merge == HEADS_MEAN)
        kernel_add(line, values, line, n);
    for (size_t j = 0; merge == HEADS_MAX && j < n; j++)
        line[j] = values[j] > line[j] || isnan(values[j]) ? values[j] : line[j];
}

/* Heads come in rising order, so the lowest chosen one starts a merge. */
static bool starts_merge(const Gather *gather, size_t choice, size_t head) {
    for (size_t i = 0; i < indices_count(gather->heads, gather->n_heads); i++) {
        size_t other = indices_at(gather->heads, i, gather->n_heads);
        if (other < head || (other == head && i < choice))
            return false;
    }
    return true;
}

static void read_tile(const Hook *hook, const Tile *tile) {
    const Gather *gather = ((const Gatherer *)hook)->gather;
    for (size_t h = 0; h < indices_count(gather->heads, gather->n_heads); h++) {
        if (indices_at(gather->heads, h, gather->n_heads) != tile->head)
            continue;
        bool is_apart = gather->merge == HEADS_APART;
        bool overwrites = is_apart || starts_merge(gather, h, tile->head);
        View matrix = gather_matrix(gather, tile->sequence, is_apart ? h : 0);
        for (size_t i = 0; i < tile->queries.count; i++) {
            const float *values = view_row(tile->values, i);
            float *line = view_row(matrix, tile->queries.first + i);
            if (overwrites)
                tile_spread(tile, values, 0, line);
            else if (tile->key_ids)
                for (size_t j = 0; j < tile->keys.count; j++)
                    merge_line(gather->merge, values + j, line + tile->key_ids[j], 1);
            else
                merge_line(gather->merge, values, line + tile->keys.first, tile->keys.count);
        }
    }
}

static void finish(const Hook *hook, Run *run, View x, const Layout *layout) {
    (void)x;
    const Gatherer *gatherer = (const Gatherer *)hook;
    const Gather *gather = gatherer->gather;
    float share = 1 / (float)indices_count(gather->heads, gather->n_heads);
    for (size_t b = 0; gather->merge == HEADS_MEAN && b < layout->n_sequences; b++) {
        View matrix = gather_matrix(gather, b, 0);
        for (size_t i = 0; i < matrix.n_rows; i++)
            kernel_scale(view_row(matrix, i), share, view_row(matrix, i), matrix.n_cols);
    }
    gatherer->done(run, gather, gatherer->context, gatherer->slot);
}

Hook *gather_hook(Run *run, const Gather *gather, GatherDone *done, void *context, size_t slot) {
    Hook hook = {.read = finish,
                 .read_tile = read_tile,
                 .needs_heads_in_order = gather->merge != HEADS_APART};
    return arena_copy(&run->kept, &(Gatherer){hook, gather, done, context, slot}, sizeof(Gatherer));
}
