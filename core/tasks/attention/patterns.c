/*
 * The attention weights of a stack as a result, (L, B, H, T, S), chosen from and reduced. Heads are
 * merged and keys ranked as each tile comes by; only merging tokens needs a layer's whole matrix.
 */
#include "core/tasks/attention/results.h"

#include "core/base/size.h"
#include "core/tasks/record.h"

typedef struct {
    PatternRequest request;
    Recording recording; /* its rows and width are groups if tokens are merged */
    Result *keys;        /* NULL without top_k */
    size_t n_lines;      /* in one layer's slot */
    Gather gather;
    View lines;         /* one for each worker */
    int32_t *line_keys; /* likewise, without groups */
    double *sums;       /* likewise, with groups */
} Patterns;

static void store(const Patterns *patterns, size_t line, const float *weights, size_t n) {
    size_t width = patterns->recording.width;
    reduce_store(weights, n, width, (float *)patterns->recording.result->data + line * width,
                 patterns->keys ? (int32_t *)patterns->keys->data + line * width : NULL);
}

/* Without groups, each line is ranked as its tile comes by, and no matrix is ever held. */
typedef struct {
    Hook hook;
    const Patterns *patterns;
    size_t slot;
} Ranker;

static void rank_line(const void *context, const Tile *tile, const float *values, size_t line) {
    const Ranker *ranker = context;
    const Patterns *patterns = ranker->patterns;
    size_t width = patterns->recording.width,
           at = (ranker->slot * patterns->n_lines + line) * width;
    reduce_rank_row(tile, values, width, (float *)patterns->recording.result->data + at,
                    (int32_t *)patterns->keys->data + at, view_row(patterns->lines, tile->worker),
                    patterns->line_keys + tile->worker * patterns->lines.n_cols);
}

static void rank_tile(const Hook *hook, const Tile *tile) {
    const Ranker *ranker = (const Ranker *)hook;
    record_each_line(&ranker->patterns->recording, tile, rank_line, ranker);
}

typedef struct {
    const Patterns *patterns;
    size_t slot;
} Layer;

/* One sequence and head of a gathered layer. */
static void reduce_matrix(void *context, size_t task, size_t worker) {
    const Layer *layer = context;
    const Patterns *patterns = layer->patterns;
    const PatternRequest *request = &patterns->request;
    size_t n_heads = heads_left(patterns->gather.heads), b = task / n_heads;
    View matrix = gather_matrix(&patterns->gather, b, task % n_heads);
    const Sequence *rows = &patterns->recording.layout->sequences[b];
    const RowGroups *keys = &request->key_groups->rows[b];
    size_t n_positions =
        indices_count(request->select.positions, patterns->recording.layout->longest);
    float *line = view_row(patterns->lines, worker);
    for (size_t i = 0; i < n_positions; i++) {
        size_t at = positions_at(request->select.positions, i, rows);
        if (at >= rows->length)
            continue;
        groups_merge(matrix, &request->query_groups->rows[b], at, keys,
                     patterns->sums + worker * patterns->lines.n_cols, line);
        store(patterns, layer->slot * patterns->n_lines + task * n_positions + i, line,
              keys->n_groups);
    }
}

static void reduce_layer(Run *run, const Gather *gather, void *context, size_t slot) {
    enum { COST_PER_WEIGHT = 60 };
    op_parallel(run, gather->queries->n_sequences * heads_left(gather->heads),
                gather->queries->longest * gather->keys->longest * COST_PER_WEIGHT, reduce_matrix,
                &(Layer){context, slot});
}

static void plan(Run *run, Patterns *patterns, size_t n_heads, size_t n_layers, Results *results) {
    const PatternRequest *request = &patterns->request;
    Reduction reduce = request->reduce;
    const Layout *rows = reduce.merges_tokens ? &request->query_groups->layout : request->queries;
    const Layout *cols = reduce.merges_tokens ? &request->key_groups->layout : request->keys;
    patterns->recording = (Recording){
        .layout = rows,
        .positions = request->select.positions,
        .heads = reduce.heads == HEADS_APART ? request->select.heads : (Indices){0},
        .n_heads = n_heads,
        .n_value_heads = reduce.heads == HEADS_APART ? n_heads : 1,
        .width = reduce.top_k ? size_min(reduce.top_k, cols->longest) : cols->longest,
    };
    Result result = {.name = request->name, .shape = record_shape(&patterns->recording, n_layers)};
    result.needs_zeroes = layout_is_ragged(rows) || layout_is_ragged(cols);
    patterns->recording.result = results_add(run, results, result);
    patterns->n_lines = result.shape.dims[1] * result.shape.dims[2] * result.shape.dims[3];
    if (reduce.top_k) {
        result.name = arena_printf(&run->kept, "%s_keys", request->name);
        result.element = ELEMENT_INDEX;
        patterns->keys = results_add(run, results, result);
    }
}

void patterns_attach(Run *run, const Arch *arch, const PatternRequest *request, Hooks *hooks,
                     Results *results) {
    Patterns *patterns = arena_copy(&run->kept, &(Patterns){*request}, sizeof *patterns);
    if (!patterns)
        return;
    size_t n_layers = arch->n_layers[request->stack], n_heads = arch_n_heads(arch, request->stack);
    size_t n_slots = indices_count(request->select.layers, n_layers);
    plan(run, patterns, n_heads, n_slots, results);

    bool gathers = request->reduce.merges_tokens;
    HeadChoice heads = {request->select.heads, n_heads, request->reduce.heads};
    patterns->gather = (Gather){request->queries, request->keys, heads};
    if (gathers)
        gather_start(run, &patterns->gather);
    else
        record_index_positions(run, &patterns->recording);
    size_t width = gathers ? request->key_groups->layout.longest : request->keys->longest;
    if (gathers || request->reduce.top_k)
        patterns->lines = op_result(run, pool_width(run->options.pool), width);
    size_t n_in_lines = patterns->lines.n_rows * patterns->lines.n_cols;
    if (gathers)
        patterns->sums = arena_alloc(&run->scratch, n_in_lines, sizeof(double));
    else
        patterns->line_keys = arena_alloc(&run->scratch, n_in_lines, sizeof(int32_t));

    for (size_t slot = 0; slot < n_slots; slot++) {
        patterns->recording.slot = slot;
        Ranker ranker = {{.read_tile = rank_tile}, patterns, slot};
        Hook *hook = gathers ? gather_hook(run, &patterns->gather, reduce_layer, patterns, slot)
                     : request->reduce.top_k ? arena_copy(&run->kept, &ranker, sizeof ranker)
                                             : record_tile_hook(run, &patterns->recording);
        Site site = {request->stack, indices_at(request->select.layers, slot, n_layers),
                     request->point};
        hooks_add(run, hooks, arch, site,
                  gathers ? hook : merge_hook(run, heads, request->keys->longest, hook));
    }
}
