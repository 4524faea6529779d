/*
 * The attention weights of a stack as a result, (L, B, H, T, S), chosen from and reduced. Heads are
 * merged and keys ranked as each tile comes by; only merging layers or tokens needs whole matrices.
 */
#include "core/tasks/attention/results.h"

#include "core/base/size.h"
#include "core/kernels/kernels.h"
#include "core/tasks/record.h"

typedef struct {
    PatternRequest request;
    Recording recording; /* its rows and width are groups if tokens are merged */
    Result *keys;        /* NULL without top_k */
    size_t n_lines;      /* in one layer's slot */
    Gather gather;
    Gather merged;             /* the layers so far, if they are merged */
    size_t n_merged, n_layers; /* of those that are chosen */
    View lines;                /* one for each worker */
    int32_t *line_keys;        /* likewise, without groups */
    double *sums;              /* likewise, with groups */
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

/* Takes one sequence and head of the gathered layer into the layers so far. */
static void merge_matrix(void *context, size_t task, size_t worker) {
    (void)worker;
    const Patterns *patterns = ((const Layer *)context)->patterns;
    Merging merging = patterns->request.reduce.layers;
    size_t n_heads = heads_left(patterns->gather.heads);
    View matrix = gather_matrix(&patterns->gather, task / n_heads, task % n_heads);
    View so_far = gather_matrix(&patterns->merged, task / n_heads, task % n_heads);
    for (size_t i = 0; i < matrix.n_rows; i++) {
        float *line = view_row(so_far, i);
        if (patterns->n_merged == 0)
            memcpy(line, view_row(matrix, i), matrix.n_cols * sizeof *line);
        else
            merge_line(merging, line, view_row(matrix, i), matrix.n_cols);
        if (merging == MERGE_MEAN && patterns->n_merged + 1 == patterns->n_layers)
            kernels.scale(line, 1 / (float)patterns->n_layers, line, matrix.n_cols);
    }
}

/* Stores the chosen rows of one sequence and head. */
static void reduce_matrix(void *context, size_t task, size_t worker) {
    const Layer *layer = context;
    const Patterns *patterns = layer->patterns;
    const PatternRequest *request = &patterns->request;
    const Gather *gather = request->reduce.layers ? &patterns->merged : &patterns->gather;
    size_t n_heads = heads_left(gather->heads), b = task / n_heads;
    View matrix = gather_matrix(gather, b, task % n_heads);
    const Sequence *rows = &request->rows->sequences[b];
    size_t n_positions = positions_count(request->select.positions, request->rows);
    for (size_t i = 0; i < n_positions; i++) {
        size_t at = positions_pick(request->select.positions, i, rows);
        size_t line = layer->slot * patterns->n_lines + task * n_positions + i;
        if (at >= rows->length)
            continue;
        if (!request->reduce.merges_tokens) {
            store(patterns, line, view_row(matrix, at), matrix.n_cols);
            continue;
        }
        const RowGroups *keys = &request->key_groups->rows[b];
        float *weights = view_row(patterns->lines, worker);
        groups_merge(matrix, &request->query_groups->rows[b], at, keys,
                     patterns->sums + worker * patterns->lines.n_cols, weights);
        store(patterns, line, weights, keys->n_groups);
    }
}

static void reduce_layer(Run *run, const Gather *gather, void *context, size_t slot) {
    enum { COST_PER_WEIGHT = 60 };
    Patterns *patterns = context;
    size_t n_matrices = gather->queries->n_sequences * heads_left(gather->heads);
    size_t cost = gather->queries->longest * gather->keys->longest * COST_PER_WEIGHT;
    Layer layer = {patterns, slot};
    if (patterns->request.reduce.layers) {
        op_parallel(run, n_matrices, cost, merge_matrix, &layer);
        if (++patterns->n_merged != patterns->n_layers)
            return;
        layer.slot = 0;
    }
    op_parallel(run, n_matrices, cost, reduce_matrix, &layer);
}

static void plan(Run *run, Patterns *patterns, size_t n_heads, Results *results) {
    const PatternRequest *request = &patterns->request;
    Reduction reduce = request->reduce;
    const Layout *rows = request->rows;
    size_t n_layers = reduce.layers ? 1 : patterns->n_layers;
    const Layout *cols = reduce.merges_tokens ? &request->key_groups->layout : request->keys;
    patterns->recording = (Recording){
        .layout = rows,
        .positions = request->select.positions,
        .heads = reduce.heads == MERGE_NONE ? request->select.heads : (Indices){0},
        .n_heads = n_heads,
        .n_value_heads = reduce.heads == MERGE_NONE ? n_heads : 1,
        .width = reduce.top_k ? size_min(reduce.top_k, cols->longest) : cols->longest,
    };
    Result result = {.name = request->name, .shape = record_shape(&patterns->recording, n_layers)};
    result.needs_zeroes =
        layout_is_ragged(rows) || layout_is_ragged(cols) || request->select.positions.of_row;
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
    size_t n_slots = patterns->n_layers = indices_count(request->select.layers, n_layers);
    plan(run, patterns, n_heads, results);

    bool has_groups = request->reduce.merges_tokens, gathers = has_groups || request->reduce.layers;
    HeadChoice heads = {request->select.heads, n_heads, request->reduce.heads};
    patterns->gather = patterns->merged = (Gather){request->queries, request->keys, heads};
    if (gathers)
        gather_start(run, &patterns->gather);
    else
        record_index_positions(run, &patterns->recording);
    if (request->reduce.layers)
        gather_start(run, &patterns->merged);
    size_t width = has_groups ? request->key_groups->layout.longest : request->keys->longest;
    if (has_groups || request->reduce.top_k)
        patterns->lines = op_result(run, pool_width(run->options.pool), width);
    size_t n_in_lines = patterns->lines.n_rows * patterns->lines.n_cols;
    if (has_groups)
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
