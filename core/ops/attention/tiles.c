#include "core/ops/attention/tiles.h"

#include <math.h>

#include "core/base/size.h"
#include "core/kernels/kernels.h"
#include "core/ops/pointwise.h"

enum { FLOATS_PER_CACHE_LINE = 16 };

/* The smallest range that holds all that these queries may see. */
static Span visible_to_any(const Attention *in, size_t sequence, Span queries) {
    Tile tile = {.sequence = sequence, .queries = queries};
    size_t first = SIZE_MAX, end = 0;
    for (size_t i = 0; i < queries.count; i++) {
        Span visible = mask_visible(&in->mask, tile_query(in, &tile, i));
        if (visible.count > 0) {
            first = size_min(first, visible.first);
            end = size_max(end, visible.first + visible.count);
        }
    }
    return end > 0 ? (Span){first, end - first} : (Span){0, 0};
}

/* How many queries from `first` on may share tiles: to the end of their group, or sequence. */
static size_t rest_of_group(const Attention *in, size_t sequence, size_t first) {
    const Sparsity *sparsity = in->mask.sparsity;
    Query query = tile_query(in, &(Tile){.sequence = sequence}, first);
    size_t own = (size_t)mask_diagonal(query), count = query.queries->length - first;
    return sparsity ? size_min(count, sparsity->group_end(sparsity, query.keys, own) - own) : count;
}

/*
 * A task of the pool cannot be stopped. So a tile has fewer queries where it would hold very many
 * scores, or where a hook makes one task of all its heads.
 */
static size_t most_queries(const Attention *in, size_t sequence, size_t last) {
    enum { MOST_SCORES = 1 << 24 };
    size_t n_heads = 1;
    for (const Hook *hook = in->pattern; hook; hook = hook->next)
        n_heads = hook->needs_heads_in_order ? in->n_heads : n_heads;
    size_t n_keys = visible_to_any(in, sequence, (Span){last, 1}).count;
    return size_min(TILE_QUERIES, size_div_up(MOST_SCORES, n_heads * n_keys + 1));
}

/* Cuts each group of queries into ranges of about one size. With no `ranges`, only counts them. */
static void cut(Tiling *tiling, const Attention *in) {
    for (size_t b = 0; b < in->queries.n_sequences; b++) {
        for (size_t first = 0, length; first < in->queries.sequences[b].length; first += length) {
            length = rest_of_group(in, b, first);
            size_t n = size_div_up(length, most_queries(in, b, first + length - 1));
            for (size_t i = 0; tiling->ranges && i < n; i++) {
                Span queries = {first + length * i / n, length * (i + 1) / n - length * i / n};
                Span keys = visible_to_any(in, b, queries);
                tiling->ranges[tiling->count + i] = (TileRange){b, queries, keys};
                size_t n_cols = keys.count + (in->term ? queries.count : 0);
                tiling->largest = size_max(tiling->largest, queries.count * n_cols);
            }
            tiling->count += n;
        }
    }
}

Tiling tiling_plan(Run *run, const Attention *in) {
    Tiling tiling = {0};
    if (run_ok(run))
        cut(&tiling, in);
    tiling = (Tiling){.ranges = ARENA_NEW(&run->scratch, TileRange, tiling.count)};
    if (tiling.ranges)
        cut(&tiling, in);
    tiling.largest = size_round_up(tiling.largest, FLOATS_PER_CACHE_LINE);
    size_t n_workers = pool_width(run->options.pool);
    tiling.rooms = op_result(run, n_workers, tiling.largest);
    bool needs_spare = in->term || in->soft_cap > 0 || in->has_huge_scores;
    tiling.spare_rooms = op_result(run, n_workers, needs_spare ? tiling.largest : 0);
    return tiling;
}

Tile tiling_tile(const Tiling *tiling, const Attention *in, size_t range, size_t head,
                 size_t worker) {
    TileRange own = tiling->ranges[range];
    return (Tile){
        .sequence = own.sequence,
        .head = head,
        .queries = own.queries,
        .keys = own.keys,
        .n_keys = in->keys.sequences[own.sequence].length,
        .values = view_of(view_row(tiling->rooms, worker), own.queries.count, own.keys.count),
        .worker = worker,
    };
}

View tile_queries(const Attention *in, const Tile *tile, View x) {
    size_t first = in->queries.sequences[tile->sequence].first + tile->queries.first;
    size_t d = x.n_cols / in->n_heads;
    return view_cols(view_rows(x, first, tile->queries.count), tile->head * d, d);
}

View tile_keys(const Attention *in, const Tile *tile, View x) {
    size_t first = in->keys.sequences[tile->sequence].first + tile->keys.first;
    size_t d = x.n_cols / in->n_key_heads, head = tile->head / (in->n_heads / in->n_key_heads);
    return view_cols(view_rows(x, first, tile->keys.count), head * d, d);
}

/* One query's row of a tile, narrowed to the range that it may see. */
typedef struct {
    Query query;
    Span keys;
    float *values; /* (keys.count) */
} Row;

/* Sets what lies outside that range to `hidden`. */
static Row narrow_row(const Attention *in, const Tile *tile, size_t i, float hidden) {
    Row row = {.query = tile_query(in, tile, i)};
    row.keys = mask_visible(&in->mask, row.query);
    size_t n_before = row.keys.count > 0 ? row.keys.first - tile->keys.first : 0;
    size_t n_after = tile->keys.count - n_before - row.keys.count;
    row.values = view_row(tile->values, i) + n_before;
    view_fill(view_of(row.values - n_before, 1, n_before), hidden);
    view_fill(view_of(row.values + row.keys.count, 1, n_after), hidden);
    return row;
}

/*
 * scale * q . k. Each step of a float32 sum rounds at the size of the sum so far, which for scores
 * near 100,000 moves a weight by 0.005. Short parts, added afterwards, lose about half as much.
 */
static void multiply_keys(const Attention *in, const Tile *tile, float *spare) {
    enum { PART = 16 };
    View q = tile_queries(in, tile, in->q), k = tile_keys(in, tile, in->k), sums = tile->values;
    size_t step = in->has_huge_scores ? PART : q.n_cols;
    for (size_t first = 0; first < q.n_cols; first += step) {
        size_t n = size_min(step, q.n_cols - first);
        View part = first == 0 ? sums : view_of(spare, sums.n_rows, sums.n_cols);
        kernel_product_transposed(view_cols(q, first, n), view_cols(k, first, n), in->scale, part);
        for (size_t i = 0; first > 0 && i < sums.n_rows; i++)
            kernels.add(view_row(sums, i), view_row(part, i), view_row(sums, i), sums.n_cols);
    }
}

void tile_score(const Tiling *tiling, const Attention *in, const Tile *tile) {
    if (tile->keys.count == 0)
        return;
    float *spare = view_row(tiling->spare_rooms, tile->worker);
    multiply_keys(in, tile, spare);
    for (size_t i = 0; in->soft_cap > 0 && i < tile->queries.count; i++)
        soft_cap(view_row(tile->values, i), in->soft_cap, view_row(tile->values, i),
                 tile->keys.count);
    if (in->term)
        in->term->add(in, tile, spare);
    for (size_t i = 0; i < tile->queries.count; i++) {
        Row row = narrow_row(in, tile, i, -INFINITY);
        mask_add_bias(&in->mask, row.query, row.keys, row.values);
        mask_hide(&in->mask, row.query, row.keys, row.values, -INFINITY);
    }
}

bool tile_softmax(const Attention *in, const Tile *tile) {
    bool all_see = true;
    for (size_t i = 0; i < tile->queries.count; i++) {
        Row row = narrow_row(in, tile, i, 0);
        all_see &= row.keys.count > 0 && kernels.softmax(row.values, row.keys.count);
    }
    return all_see;
}

void tile_hide(const Attention *in, const Tile *tile, float hidden) {
    for (size_t i = 0; i < tile->queries.count; i++) {
        Row row = narrow_row(in, tile, i, hidden);
        mask_hide(&in->mask, row.query, row.keys, row.values, hidden);
    }
}
