/*
 * Attention rollout (Abnar and Zuidema, 2020): how much of each input token reaches each output. It
 * is the product over layers of (mean over heads + identity) / 2, where the identity stands for the
 * residual stream, and is kept up to date as each layer ends.
 */
#include "core/tasks/attention/results.h"

#include "core/base/size.h"
#include "core/tasks/record.h"

enum { TILE_ROWS = 96 };

typedef struct {
    Gather gather;
    Recording recording;
    size_t n_layers;
    View so_far, next; /* (tokens, longest T) */
} Rollout;

/* next = (A + I) / 2 x so_far, for a tile of one sequence's rows. */
static void multiply_tile(void *context, size_t task, size_t worker) {
    (void)worker;
    const Rollout *rollout = context;
    const Layout *layout = rollout->gather.queries;
    size_t n_tiles = size_div_up(layout->longest, TILE_ROWS), first = task % n_tiles * TILE_ROWS;
    const Sequence *sequence = &layout->sequences[task / n_tiles];
    if (first >= sequence->length)
        return;
    size_t n = sequence->length, count = size_min(TILE_ROWS, n - first);
    View before = view_cols(view_rows(rollout->so_far, sequence->first, n), 0, n);
    View after = view_cols(view_rows(rollout->next, sequence->first + first, count), 0, n);
    View weights = view_rows(gather_matrix(&rollout->gather, task / n_tiles, 0), first, count);
    /* Any memory comes first, and owes nothing to these tokens. */
    kernel_product(view_cols(weights, weights.n_cols - n, n), before, after);
    for (size_t i = 0; i < count; i++) {
        float *row = view_row(after, i);
        kernels.add(row, view_row(before, first + i), row, n);
        kernels.scale(row, 0.5F, row, n);
    }
}

static void start_from_identity(const Rollout *rollout, const Layout *layout) {
    view_fill(rollout->so_far, 0);
    view_fill(rollout->next, 0);
    for (size_t b = 0; b < layout->n_sequences; b++)
        for (size_t i = 0; i < layout->sequences[b].length; i++)
            view_row(rollout->so_far, layout->sequences[b].first + i)[i] = 1;
}

static void add_layer(Run *run, const Gather *gather, void *context, size_t layer) {
    Rollout *rollout = context;
    const Layout *layout = gather->queries;
    if (layer == 0)
        start_from_identity(rollout, layout);
    op_parallel(run, layout->n_sequences * size_div_up(layout->longest, TILE_ROWS),
                TILE_ROWS * layout->longest * layout->longest, multiply_tile, rollout);
    View spent = rollout->so_far;
    rollout->so_far = rollout->next;
    rollout->next = spent;
    if (layer + 1 == rollout->n_layers)
        record_view(run, &rollout->recording, rollout->so_far);
}

void rollout_attach(Run *run, const Arch *arch, const Layout *layout, const Layout *keys,
                    Positions positions, Hooks *hooks, Results *results) {
    Rollout *rollout = ARENA_NEW(&run->kept, Rollout, 1);
    if (!rollout)
        return;
    rollout->n_layers = arch->n_layers[0];
    rollout->recording =
        (Recording){.layout = layout, .positions = positions, .width = layout->longest};
    rollout->recording.result = results_add(run, results,
                                            (Result){.name = "rollout",
                                                     .shape = record_shape(&rollout->recording, 0),
                                                     .needs_zeroes = true});
    rollout->gather =
        (Gather){layout, keys, {.n_heads = arch_n_heads(arch, 0), .merge = MERGE_MEAN}};
    gather_start(run, &rollout->gather);
    rollout->so_far = op_result(run, layout->n_tokens, layout->longest);
    rollout->next = op_result(run, layout->n_tokens, layout->longest);
    for (size_t layer = 0; layer < rollout->n_layers; layer++)
        hooks_add(run, hooks, arch, (Site){0, layer, POINT_PATTERN},
                  gather_hook(run, &rollout->gather, add_layer, rollout, layer));
}
