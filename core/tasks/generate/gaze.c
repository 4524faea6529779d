#include "core/tasks/generate/gaze.h"

#include <math.h>

#include "core/base/size.h"
#include "core/ops/op.h"

typedef struct {
    Hook hook;
    const GazeCatcher *catcher;
    size_t slot; /* among the chosen layers */
} LayerHook;

size_t gaze_n_heads(const GazeCatcher *catcher) {
    return catcher->merge == HEADS_APART ? indices_count(catcher->heads, catcher->n_heads) : 1;
}

static void read_tile(const Hook *hook, const Tile *tile) {
    const LayerHook *layer = (const LayerHook *)hook;
    const GazeCatcher *catcher = layer->catcher;
    Span queries = tile->queries;
    if (queries.first + queries.count < catcher->queries->sequences[tile->sequence].length)
        return;
    size_t n_chosen = indices_count(catcher->heads, catcher->n_heads);
    for (size_t h = 0; h < n_chosen; h++)
        if (indices_at(catcher->heads, h, catcher->n_heads) == tile->head)
            tile_spread(tile, view_row(tile->values, queries.count - 1), 0,
                        view_row(catcher->caught[tile->sequence], layer->slot * n_chosen + h));
}

void gaze_attach(Run *run, Hooks *hooks, const Arch *arch, Point point,
                 const GazeCatcher *catcher) {
    for (size_t slot = 0; slot < indices_count(catcher->layers, catcher->n_layers); slot++) {
        LayerHook layer = {{.read_tile = read_tile}, catcher, slot};
        Site site = {arch_last_stack(arch), indices_at(catcher->layers, slot, catcher->n_layers),
                     point};
        hooks_add(run, hooks, arch, site, arena_copy(&run->kept, &layer, sizeof layer));
    }
}

void gaze_prepare(Run *run, GazeCatcher *catcher, const Layout *queries, const Layout *source) {
    size_t n_lines = indices_count(catcher->layers, catcher->n_layers) *
                     indices_count(catcher->heads, catcher->n_heads);
    catcher->queries = queries;
    catcher->caught = ARENA_NEW(&run->scratch, View, queries->n_sequences);
    for (size_t b = 0; catcher->caught && b < queries->n_sequences; b++) {
        const Sequence *sequence = &queries->sequences[b];
        catcher->caught[b] =
            op_result(run, n_lines,
                      source ? source->sequences[sequence->row].length
                             : catcher->n_remembered + sequence->n_past + sequence->length);
    }
}

static void merge_heads(HeadMerge merge, View heads, float *line) {
    for (size_t j = 0; j < heads.n_cols; j++) {
        double sum = 0;
        float largest = -INFINITY;
        for (size_t h = 0; h < heads.n_rows; h++) {
            float weight = view_row(heads, h)[j];
            sum += weight;
            largest = weight > largest || isnan(weight) ? weight : largest;
        }
        line[j] = merge == HEADS_MAX ? largest : (float)(sum / (double)heads.n_rows);
    }
}

View gaze_keep(Run *run, const GazeCatcher *catcher, size_t sequence, float *room) {
    View caught = catcher->caught[sequence];
    size_t n_lines = indices_count(catcher->layers, catcher->n_layers) * gaze_n_heads(catcher);
    if (!room)
        room = arena_alloc(&run->kept, size_mul(n_lines, caught.n_cols), sizeof *room);
    View kept = view_of(room, n_lines, caught.n_cols);
    if (catcher->merge == HEADS_APART)
        op_copy(run, caught, kept);
    size_t n_merged = caught.n_rows / n_lines;
    for (size_t i = 0; kept.data && catcher->merge != HEADS_APART && i < n_lines; i++)
        merge_heads(catcher->merge, view_rows(caught, i * n_merged, n_merged), view_row(kept, i));
    return kept;
}
