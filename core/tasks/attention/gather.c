#include "core/tasks/attention/gather.h"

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

static void read_tile(const Hook *hook, const Tile *tile) {
    const Gather *gather = ((const Gatherer *)hook)->gather;
    for (size_t h = 0; h < gather_n_heads(gather); h++) {
        if (gather->merge == HEADS_APART &&
            indices_at(gather->heads, h, gather->n_heads) != tile->head)
            continue;
        View matrix = gather_matrix(gather, tile->sequence, h);
        for (size_t i = 0; i < tile->queries.count; i++)
            tile_spread(tile, view_row(tile->values, i), 0,
                        view_row(matrix, tile->queries.first + i));
    }
}

static void finish(const Hook *hook, Run *run, View x, const Layout *layout) {
    (void)x, (void)layout;
    const Gatherer *gatherer = (const Gatherer *)hook;
    gatherer->done(run, gatherer->gather, gatherer->context, gatherer->slot);
}

Hook *gather_hook(Run *run, const Gather *gather, GatherDone *done, void *context, size_t slot) {
    Gatherer gatherer = {{.read = finish, .read_tile = read_tile}, gather, done, context, slot};
    Merger merger = {gather->merge, gather->heads, gather->n_heads, gather->keys->longest};
    return merge_hook(run, merger, arena_copy(&run->kept, &gatherer, sizeof gatherer));
}
