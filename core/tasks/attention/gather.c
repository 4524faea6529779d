#include "core/tasks/attention/gather.h"

#include "core/ops/op.h"

typedef struct {
    Hook hook;
    const Gather *gather;
    GatherDone *done;
    void *context;
    size_t slot;
} Gatherer;

void gather_start(Run *run, Gather *gather) {
    gather->weights = op_result(run, gather->queries->n_tokens,
                                heads_left(gather->heads) * gather->keys->longest);
}

View gather_matrix(const Gather *gather, size_t sequence, size_t head) {
    const Sequence *queries = &gather->queries->sequences[sequence];
    return view_cols(view_rows(gather->weights, queries->first, queries->length),
                     head * gather->keys->longest, gather->keys->sequences[sequence].length);
}

static void read_tile(const Hook *hook, const Tile *tile) {
    const Gather *gather = ((const Gatherer *)hook)->gather;
    for (size_t h = 0; h < heads_left(gather->heads); h++) {
        if (gather->heads.merge == MERGE_NONE &&
            indices_at(gather->heads.chosen, h, gather->heads.n_heads) != tile->head)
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
    return merge_hook(run, gather->heads, gather->keys->longest,
                      arena_copy(&run->kept, &gatherer, sizeof gatherer));
}
