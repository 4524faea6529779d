#include "core/tasks/generate/last_query.h"

#include <math.h>

#include "core/ops/op.h"

typedef struct {
    Hook hook;
    const LastQuery *last;
    size_t slot; /* among the chosen layers */
} LayerHook;

static void read_tile(const Hook *hook, const Tile *tile) {
    const LayerHook *layer = (const LayerHook *)hook;
    const LastQuery *last = layer->last;
    Span queries = tile->queries;
    if (queries.first + queries.count < last->queries->sequences[tile->sequence].length)
        return;
    size_t n_chosen = indices_count(last->heads.chosen, last->heads.n_heads);
    for (size_t h = 0; h < n_chosen; h++)
        if (indices_at(last->heads.chosen, h, last->heads.n_heads) == tile->head)
            tile_spread(tile, view_row(tile->values, queries.count - 1), 0,
                        view_row(last->caught[tile->sequence], layer->slot * n_chosen + h));
}

void last_query_attach(Run *run, Hooks *hooks, const Arch *arch, Point point,
                       const LastQuery *last) {
    for (size_t slot = 0; slot < indices_count(last->layers, last->n_layers); slot++) {
        LayerHook layer = {{.read_tile = read_tile}, last, slot};
        Site site = {arch_last_stack(arch), indices_at(last->layers, slot, last->n_layers), point};
        hooks_add(run, hooks, arch, site, arena_copy(&run->kept, &layer, sizeof layer));
    }
}

void last_query_prepare(Run *run, LastQuery *last, const Layout *queries, const Layout *source) {
    size_t n_lines = indices_count(last->layers, last->n_layers) *
                     indices_count(last->heads.chosen, last->heads.n_heads);
    last->queries = queries;
    last->caught = ARENA_NEW(&run->scratch, View, queries->n_sequences);
    for (size_t b = 0; last->caught && b < queries->n_sequences; b++) {
        const Sequence *sequence = &queries->sequences[b];
        last->caught[b] = op_result(run, n_lines,
                                    source ? source->sequences[sequence->row].length
                                           : last->n_memory + sequence->n_past + sequence->length);
    }
}

static void merge_rows(Merging merging, View rows, float *line) {
    for (size_t j = 0; j < rows.n_cols; j++) {
        double sum = 0;
        float largest = -INFINITY;
        for (size_t i = 0; i < rows.n_rows; i++) {
            float weight = view_row(rows, i)[j];
            sum += weight;
            largest = is_new_maximum(largest, weight) ? weight : largest;
        }
        line[j] = merging == MERGE_MAX ? largest : (float)(sum / (double)rows.n_rows);
    }
}

View last_query_keep(Run *run, const LastQuery *last, size_t sequence, float *room) {
    View caught = last->caught[sequence];
    size_t n_layers = indices_count(last->layers, last->n_layers),
           n_heads = heads_left(last->heads);
    size_t n_keys = caught.n_cols, n_caught = caught.n_rows / n_layers;
    ArenaMark mark = arena_mark(&run->scratch);
    View kept = view_of(room, last_query_layers(last) * n_heads, n_keys);
    View layers = last->layer_merging ? op_result(run, n_layers * n_heads, n_keys) : kept;
    if (!last->heads.merge)
        op_copy(run, caught, layers);
    for (size_t i = 0; last->heads.merge && i < n_layers && run_continue(run); i++)
        merge_rows(last->heads.merge, view_rows(caught, i * n_caught, n_caught),
                   view_row(layers, i));
    for (size_t h = 0; last->layer_merging && h < n_heads && run_continue(run); h++)
        merge_rows(last->layer_merging,
                   (View){view_row(layers, h), n_layers, n_keys, n_heads * layers.stride},
                   view_row(kept, h));
    arena_release(&run->scratch, mark);
    return kept;
}
