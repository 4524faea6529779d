#include "core/variants/xl/relative.h"

#include <string.h>

#include "core/base/size.h"

static ptrdiff_t clamp(ptrdiff_t value, ptrdiff_t least, ptrdiff_t most) {
    return value < least ? least : value > most ? most : value;
}

Distances distances_create(Run *run, Segmenting rule, bool looks_ahead, size_t n_keys,
                           Sinusoid sinusoid, size_t max_distance, size_t d_model) {
    size_t n_segment = rule.length ? size_min(rule.length, n_keys) : n_keys;
    size_t n_seen = size_min(rule.memory_length + (rule.slides ? 0 : n_segment), n_keys);
    size_t n_behind = size_max(n_seen, 1) - 1, n = n_behind + (looks_ahead ? n_segment : 1);
    ptrdiff_t most = max_distance ? (ptrdiff_t)max_distance : INT32_MAX;
    int32_t *distances = ARENA_NEW(&run->scratch, int32_t, n);
    for (size_t i = 0; distances && i < n; i++)
        distances[i] = (int32_t)clamp((ptrdiff_t)n_behind - (ptrdiff_t)i, -most, most);
    return (Distances){op_sinusoid(run, sinusoid, distances, n, d_model), n_behind};
}

/* How a tile's keys line up with distances. */
typedef struct {
    const Origin *origin;
    Span keys;
    Span distances;    /* the rows of Distances.keys that the tile needs */
    ptrdiff_t column0; /* the one of them, for the first query, of the row's first token */
} Shift;

static size_t first_own_key(const Attention *in, const Tile *tile) {
    return (size_t)mask_diagonal(tile_query(in, tile, 0));
}

static Shift shift_of(const Attention *in, const Tile *tile) {
    const Distances *distances = &((const Relative *)in->term)->distances;
    const Segments *segments = (const Segments *)in->mask.sparsity;
    const Origin *origin = &segments->origins[in->keys.sequences[tile->sequence].row];
    ptrdiff_t n_rows = (ptrdiff_t)distances->keys.n_rows;
    ptrdiff_t row0 =
        (ptrdiff_t)distances->n_behind - origin_offset(origin, first_own_key(in, tile));
    /* The last query is the furthest from the first key, and the first is the nearest the last. */
    ptrdiff_t first =
        row0 - (ptrdiff_t)(tile->queries.count - 1) + origin_offset(origin, tile->keys.first);
    ptrdiff_t end = row0 + origin_offset(origin, tile->keys.first + tile->keys.count - 1) + 1;
    first = clamp(first, 0, n_rows);
    end = clamp(end, first, n_rows);
    return (Shift){origin, tile->keys, {(size_t)first, (size_t)(end - first)}, row0 - first};
}

/* Neighbouring columns of one line, in both of its forms. */
typedef struct {
    size_t by_distance, by_key, count;
} Stretch;

/* Padding may lie between the memory and the tokens, so each is a stretch of its own. */
static Stretch stretch_of(const Shift *shift, size_t line, bool is_memory) {
    const Origin *origin = shift->origin;
    size_t first = size_max(shift->keys.first, is_memory ? 0 : origin->first_token);
    size_t end = size_min(shift->keys.first + shift->keys.count,
                          is_memory ? origin->memory.first + origin->memory.count : SIZE_MAX);
    if (first >= end)
        return (Stretch){0};
    /* A key whose distance has no column is hidden from this query. */
    ptrdiff_t column = shift->column0 - (ptrdiff_t)line + origin_offset(origin, first);
    ptrdiff_t n_columns = (ptrdiff_t)shift->distances.count;
    ptrdiff_t from = clamp(column, 0, n_columns);
    ptrdiff_t to = clamp(column + (ptrdiff_t)(end - first), 0, n_columns);
    if (from == to)
        return (Stretch){0};
    return (Stretch){(size_t)from, first - shift->keys.first + (size_t)(from - column),
                     (size_t)(to - from)};
}

/* The tile's head and distances, of a table like Distances.keys. */
static View distances_of(const Attention *in, const Tile *tile, const Shift *shift, View table) {
    size_t d = table.n_cols / in->n_heads;
    return view_cols(view_rows(table, shift->distances.first, shift->distances.count),
                     tile->head * d, d);
}

static void add(const Attention *in, const Tile *tile, float *room) {
    const Relative *relative = (const Relative *)in->term;
    Shift shift = shift_of(in, tile);
    View by_distance = view_of(room, tile->queries.count, shift.distances.count);
    kernel_product_transposed(tile_queries(in, tile, relative->queries),
                              distances_of(in, tile, &shift, relative->distances.keys), in->scale,
                              by_distance);
    for (size_t i = 0; i < by_distance.n_rows; i++) {
        for (int is_memory = 0; is_memory < 2; is_memory++) {
            Stretch stretch = stretch_of(&shift, i, is_memory);
            float *scores = view_row(tile->values, i) + stretch.by_key;
            kernels.add(scores, view_row(by_distance, i) + stretch.by_distance, scores,
                        stretch.count);
        }
    }
}

static void start_backward(Run *run, const Attention *in) {
    Relative *relative = (Relative *)in->term;
    View table = relative->distances.keys;
    relative->d_detached.k = tape_gradient(run, relative->detached.k);
    relative->d_detached.v = tape_gradient(run, relative->detached.v);
    relative->d_queries = tape_gradient(run, relative->queries);
    if (table.node)
        relative->d_distances =
            op_result(run, in->queries.n_sequences * table.n_rows, table.n_cols);
    op_clear(run, relative->d_distances);
}

static void finish_backward(Run *run, const Attention *in) {
    const Relative *relative = (const Relative *)in->term;
    View table = relative->distances.keys;
    for (size_t row = 0; row < relative->d_distances.n_rows; row += table.n_rows)
        tape_add(run, table, view_rows(relative->d_distances, row, table.n_rows));
}

/* Gives `detached` the gradients of the keys before the queries' segment. Returns their number. */
static size_t backward_to_memory(const Attention *in, Tile tile, View d_scores, View dz) {
    KeysValues gradients = ((const Relative *)in->term)->d_detached;
    Span segment = segments_around((const Segments *)in->mask.sparsity,
                                   &in->keys.sequences[tile.sequence], first_own_key(in, &tile));
    if (!gradients.k.data || segment.first <= tile.keys.first)
        return 0;
    size_t n = tile.keys.count = size_min(segment.first - tile.keys.first, tile.keys.count);
    kernel_add_outer_products(view_cols(d_scores, 0, n), tile_queries(in, &tile, in->q),
                              tile_keys(in, &tile, gradients.k));
    kernel_add_outer_products(view_cols(tile.values, 0, n), dz, tile_keys(in, &tile, gradients.v));
    return n;
}

static size_t backward(const Attention *in, const Tile *tile, View d_scores, View dz, float *room) {
    const Relative *relative = (const Relative *)in->term;
    Shift shift = shift_of(in, tile);
    View by_distance = view_of(room, tile->queries.count, shift.distances.count);
    memset(room, 0, by_distance.n_rows * by_distance.n_cols * sizeof *room);
    for (size_t i = 0; i < by_distance.n_rows; i++) {
        for (int is_memory = 0; is_memory < 2; is_memory++) {
            Stretch stretch = stretch_of(&shift, i, is_memory);
            memcpy(view_row(by_distance, i) + stretch.by_distance,
                   view_row(d_scores, i) + stretch.by_key, stretch.count * sizeof(float));
        }
    }
    View table = relative->distances.keys;
    View d_table = view_rows(relative->d_distances, tile->sequence * table.n_rows, table.n_rows);
    if (relative->d_queries.data)
        kernel_add_product(by_distance, distances_of(in, tile, &shift, table),
                           tile_queries(in, tile, relative->d_queries));
    if (d_table.data)
        kernel_add_outer_products(by_distance, tile_queries(in, tile, relative->queries),
                                  distances_of(in, tile, &shift, d_table));
    return backward_to_memory(in, *tile, d_scores, dz);
}

const ScoreTerm RELATIVE_TERM = {add, start_backward, finish_backward, backward};
