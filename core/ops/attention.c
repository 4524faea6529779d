#include "core/ops/attention.h"

#include <math.h>
#include <stdatomic.h>

#include "core/base/size.h"
#include "core/kernels/kernels.h"
#include "core/ops/bands.h"
#include "core/ops/tape.h"

enum { SOFTMAX_COST = 40 };

/* A tile goes through all three at once, unless an edit must see the whole matrix in between. */
typedef enum { STAGE_SCORE, STAGE_SOFTMAX, STAGE_WEIGH } Stage;

typedef struct {
    const Attention *in;
    Bands bands;
    size_t n_heads_per_task;
    Stage first_stage, last_stage;
    float *tiles;       /* one for each worker; NULL when there are edits */
    float *by_distance; /* likewise, for a relative term */
    View whole;         /* when there are edits: (query tokens, H * longest S) */
    View z;
    atomic_bool has_blind_query;
} Job;

/* Room for a tile on each worker, with no cache line shared. */
static float *allocate_tiles(Run *run, const Job *job) {
    return op_result(run, pool_width(run->options.pool), job->bands.largest_tile).data;
}

/* One head's columns of some rows of a sequence. */
static View head_of(View x, size_t n_heads, size_t head, const Sequence *sequence, Span rows) {
    size_t d = x.n_cols / n_heads;
    return view_cols(view_rows(x, sequence->first + rows.first, rows.count), head * d, d);
}

static View key_head_of(const Attention *in, View x, const Tile *tile) {
    size_t head = tile->head / (in->n_heads / in->n_key_heads);
    return head_of(x, in->n_key_heads, head, &in->keys->sequences[tile->sequence], tile->keys);
}

static View query_head_of(const Attention *in, View x, const Tile *tile) {
    const Sequence *sequence = &in->queries->sequences[tile->sequence];
    return head_of(x, in->n_heads, tile->head, sequence, tile->queries);
}

/* One query of a tile, narrowed to its own reach. */
typedef struct {
    Query query;
    Span keys;
    float *values;
} Line;

/* Sets what lies outside the line's reach to `hidden`. */
static Line tile_line(const Attention *in, const Tile *tile, size_t i, float hidden) {
    Line line = {.query = attention_query(in, tile->sequence, tile->head, tile->queries.first + i)};
    line.keys = mask_reach(in->mask, line.query);
    float *row = view_row(tile->values, i);
    size_t n_before = line.keys.count > 0 ? line.keys.first - tile->keys.first : 0;
    view_fill(view_of(row, 1, n_before), hidden);
    line.values = row + n_before;
    view_fill(
        view_of(line.values + line.keys.count, 1, tile->keys.count - n_before - line.keys.count),
        hidden);
    return line;
}

static Shift shift_of(const Attention *in, const Tile *tile) {
    const Origin *origin = &in->mask->segments.origins[in->keys->sequences[tile->sequence].row];
    return relative_shift(&in->relative, origin, tile,
                          attention_own_key(in, tile->sequence, tile->queries.first));
}

/* The tile's head and distances, of a table like that of the relative keys. */
static View distances_of(const Attention *in, View table, const Tile *tile, const Shift *shift) {
    return head_of(table, in->n_heads, tile->head, &(Sequence){0}, shift->distances);
}

static View room_by_distance(const Job *job, const Tile *tile, const Shift *shift) {
    return view_of(job->by_distance + tile->worker * job->bands.largest_tile, tile->queries.count,
                   shift->distances.count);
}

static void add_relative(const Job *job, const Tile *tile) {
    const Attention *in = job->in;
    Shift shift = shift_of(in, tile);
    View by_distance = room_by_distance(job, tile, &shift);
    kernel_product_transposed(query_head_of(in, in->relative.queries, tile),
                              distances_of(in, in->relative.keys, tile, &shift), in->scale,
                              by_distance);
    relative_add(&shift, by_distance, tile->values);
}

static void score(const Job *job, const Tile *tile) {
    const Attention *in = job->in;
    if (tile->keys.count > 0)
        kernel_product_transposed(query_head_of(in, in->q, tile), key_head_of(in, in->k, tile),
                                  in->scale, tile->values);
    if (tile->keys.count > 0 && job->by_distance)
        add_relative(job, tile);
    for (size_t i = 0; i < tile->queries.count; i++) {
        Line line = tile_line(in, tile, i, -INFINITY);
        mask_add_bias(in->mask, line.query, line.keys, line.values);
        mask_hide(in->mask, line.query, line.keys, line.values, -INFINITY);
    }
}

/* Shows the tile to its readers. No edit may uncover a hidden key, so those are hidden again. */
static void show(const Attention *in, const Hook *hooks, const Tile *tile, float hidden) {
    for (size_t i = 0, n = hook_edits(hooks) ? tile->queries.count : 0; i < n; i++) {
        Line line = tile_line(in, tile, i, hidden);
        mask_hide(in->mask, line.query, line.keys, line.values, hidden);
    }
    hook_read_tile(hooks, tile);
}

static void softmax(Job *job, const Tile *tile) {
    show(job->in, job->in->scores, tile, -INFINITY);
    for (size_t i = 0; i < tile->queries.count; i++) {
        Line line = tile_line(job->in, tile, i, 0);
        if (line.keys.count == 0 || !kernel_softmax(line.values, line.keys.count))
            job->has_blind_query = true;
    }
}

static void weigh(const Job *job, const Tile *tile) {
    const Attention *in = job->in;
    show(in, in->pattern, tile, 0);
    View z = query_head_of(in, job->z, tile);
    if (tile->keys.count > 0)
        kernel_product(tile->values, key_head_of(in, in->v, tile), z);
    else
        view_fill(z, 0);
}

/* The tile's place in the whole matrix. An edit may copy from around it, so that is set too. */
static View place_in_whole(const Job *job, const Tile *tile) {
    View all_keys = query_head_of(job->in, job->whole, tile);
    size_t end = tile->keys.first + tile->keys.count;
    float hidden = job->first_stage == STAGE_SCORE ? -INFINITY : 0;
    view_fill(view_cols(all_keys, 0, tile->keys.first), hidden);
    view_fill(view_cols(all_keys, end, all_keys.n_cols - end), hidden);
    return view_cols(all_keys, tile->keys.first, tile->keys.count);
}

static Tile tile_of(const Job *job, const Band *band, size_t head, size_t worker) {
    Tile tile = {band->sequence, head, band->queries, band->keys, .worker = worker};
    tile.n_keys = job->in->keys->sequences[band->sequence].length;
    tile.values = job->tiles ? view_of(job->tiles + worker * job->bands.largest_tile,
                                       tile.queries.count, tile.keys.count)
                             : place_in_whole(job, &tile);
    return tile;
}

static void attend_head(Job *job, const Band *band, size_t head, size_t worker) {
    Tile tile = tile_of(job, band, head, worker);
    if (job->first_stage == STAGE_SCORE)
        score(job, &tile);
    if (job->first_stage <= STAGE_SOFTMAX && job->last_stage >= STAGE_SOFTMAX)
        softmax(job, &tile);
    if (job->last_stage == STAGE_WEIGH)
        weigh(job, &tile);
}

static void attend(void *context, size_t task, size_t worker) {
    Job *job = context;
    size_t first = task / job->bands.count * job->n_heads_per_task;
    for (size_t head = first; head < first + job->n_heads_per_task; head++)
        attend_head(job, &job->bands.items[task % job->bands.count], head, worker);
}

static void run_stages(Run *run, Job *job, Stage first, Stage last) {
    const Attention *in = job->in;
    job->first_stage = first;
    job->last_stage = last;
    size_t per_value = (in->q.n_cols + job->z.n_cols) / in->n_heads + SOFTMAX_COST;
    /* With few queries the time goes into reading the keys, as if there were some more. */
    size_t n_values = size_max(job->bands.largest_tile, 8 * job->bands.items[0].keys.count);
    op_parallel(run, job->bands.count * (in->n_heads / job->n_heads_per_task),
                size_mul(n_values, per_value * job->n_heads_per_task), attend, job);
}

static void run_with_edits(Run *run, Job *job) {
    const Attention *in = job->in;
    job->whole = op_result(run, in->q.n_rows, size_mul(in->n_heads, in->keys->longest));
    run_stages(run, job, STAGE_SCORE, STAGE_SCORE);
    hook_edit(run, in->scores, job->whole, in->queries);
    run_stages(run, job, STAGE_SOFTMAX, STAGE_SOFTMAX);
    hook_edit(run, in->pattern, job->whole, in->queries);
    run_stages(run, job, STAGE_WEIGH, STAGE_WEIGH);
}

static bool needs_heads_in_order(const Hook *hooks) {
    while (hooks && !hooks->needs_heads_in_order)
        hooks = hooks->next;
    return hooks != NULL;
}

/* The derivative. It computes each tile's weights again, so its memory too grows with S alone. */
typedef struct {
    Job job;
    size_t *first_bands; /* of each sequence, and the number of bands after them */
    Span stretch;        /* the bands at hand, counted within each sequence */
    float *d_tiles;
    View dz, dq, dk, dv; /* a constant's is empty */
    View d_remembered_k, d_remembered_v, d_relative_queries;
    View d_distances; /* a table for each sequence, since no two tasks may add to one */
} Backward;

/* dx += a^T b. With a `remembered`, the part of the keys before the queries' segment goes there. */
static void add_to_keys(const Attention *in, const Tile *tile, View a, View b, View dx,
                        View remembered) {
    Tile earlier = *tile, own = *tile;
    earlier.keys.count = 0;
    if (remembered.data) {
        Span segment = segments_around(&in->mask->segments, &in->keys->sequences[tile->sequence],
                                       attention_own_key(in, tile->sequence, tile->queries.first));
        earlier.keys.count =
            size_min(size_max(segment.first, tile->keys.first) - tile->keys.first, a.n_cols);
    }
    own.keys = (Span){tile->keys.first + earlier.keys.count, a.n_cols - earlier.keys.count};
    if (earlier.keys.count > 0)
        kernel_add_outer_products(view_cols(a, 0, earlier.keys.count), b,
                                  key_head_of(in, remembered, &earlier));
    if (own.keys.count > 0 && dx.data)
        kernel_add_outer_products(view_cols(a, earlier.keys.count, own.keys.count), b,
                                  key_head_of(in, dx, &own));
}

static void derive_relative(const Backward *back, const Tile *tile, View d_scores) {
    const Attention *in = back->job.in;
    const Relative *relative = &in->relative;
    Shift shift = shift_of(in, tile);
    View by_distance = room_by_distance(&back->job, tile, &shift);
    relative_collect(&shift, by_distance, d_scores);
    if (back->d_relative_queries.data)
        kernel_add_product(by_distance, distances_of(in, relative->keys, tile, &shift),
                           query_head_of(in, back->d_relative_queries, tile));
    if (!back->d_distances.data)
        return;
    size_t n = relative->keys.n_rows;
    kernel_add_outer_products(
        by_distance, query_head_of(in, relative->queries, tile),
        distances_of(in, view_rows(back->d_distances, tile->sequence * n, n), tile, &shift));
}

/* With p the weights and g = dz V^T, a score's gradient is p (g - sum(p g)), times the scale. */
static void derive_tile(Backward *back, const Tile *tile) {
    const Attention *in = back->job.in;
    score(&back->job, tile);
    softmax(&back->job, tile);
    View weights = tile->values, dz = query_head_of(in, back->dz, tile);
    View d_scores = view_of(back->d_tiles + tile->worker * back->job.bands.largest_tile,
                            weights.n_rows, weights.n_cols);
    kernel_product_transposed(dz, key_head_of(in, in->v, tile), in->scale, d_scores);
    for (size_t i = 0, n = weights.n_cols; i < weights.n_rows; i++) {
        float *p = view_row(weights, i), *d = view_row(d_scores, i);
        kernel_multiply(p, d, d, n);
        kernel_blend((Blend){1, (float)-kernel_sum(d, n)}, d, p, d, n);
    }
    if (back->dq.data)
        kernel_add_product(d_scores, key_head_of(in, in->k, tile),
                           query_head_of(in, back->dq, tile));
    add_to_keys(in, tile, d_scores, query_head_of(in, in->q, tile), back->dk, back->d_remembered_k);
    add_to_keys(in, tile, weights, dz, back->dv, back->d_remembered_v);
    if (back->job.by_distance)
        derive_relative(back, tile, d_scores);
}

/* One task has all the queries that share a head of keys, since they add to the same gradients. */
static void derive_key_head(void *context, size_t task, size_t worker) {
    Backward *back = context;
    const Attention *in = back->job.in;
    size_t sequence = task / in->n_key_heads, n_sharing = in->n_heads / in->n_key_heads;
    size_t first_head = task % in->n_key_heads * n_sharing;
    size_t first = back->first_bands[sequence] + back->stretch.first;
    size_t end = size_min(first + back->stretch.count, back->first_bands[sequence + 1]);
    for (size_t head = first_head; head < first_head + n_sharing; head++)
        for (size_t i = first; i < end; i++) {
            Tile tile = tile_of(&back->job, &back->job.bands.items[i], head, worker);
            if (tile.keys.count > 0)
                derive_tile(back, &tile);
        }
}

/* A stretch of every sequence at a time, since the deadline is heeded only between tasks. */
static void derive_bands(Run *run, Backward *back) {
    enum { STRETCH_COST = 400 * 1000 * 1000 };
    const Attention *in = back->job.in;
    size_t n_sequences = in->queries->n_sequences, most_bands = 0;
    for (size_t b = 0; b < n_sequences; b++)
        most_bands = size_max(most_bands, back->first_bands[b + 1] - back->first_bands[b]);
    size_t per_value = 3 * in->q.n_cols + 2 * back->dz.n_cols + in->n_heads * SOFTMAX_COST;
    size_t per_band =
        size_max(size_mul(back->job.bands.largest_tile, per_value) / in->n_key_heads, 1);
    size_t n = size_min(size_max(STRETCH_COST / per_band, 1), most_bands);
    for (back->stretch = (Span){0, n}; back->stretch.first < most_bands; back->stretch.first += n)
        op_parallel(run, n_sequences * in->n_key_heads, n * per_band, derive_key_head, back);
}

/* With what the Attention points to, which its caller may keep on the stack. */
typedef struct {
    Attention in;
    Layout queries, keys;
    Mask mask;
} Saved;

static void start_backward(Run *run, Backward *back) {
    const Attention *in = back->job.in;
    back->job.bands = bands_plan(run, in);
    back->job.tiles = allocate_tiles(run, &back->job);
    back->job.by_distance = in->relative.queries.data ? allocate_tiles(run, &back->job) : NULL;
    back->d_tiles = allocate_tiles(run, &back->job);
    back->dq = tape_gradient(run, in->q);
    back->dk = tape_gradient(run, in->k);
    back->dv = tape_gradient(run, in->v);
    back->d_remembered_k = tape_gradient(run, in->remembered_k);
    back->d_remembered_v = tape_gradient(run, in->remembered_v);
    back->d_relative_queries = tape_gradient(run, in->relative.queries);
    View table = in->relative.keys;
    if (table.node)
        back->d_distances = op_result(run, in->queries->n_sequences * table.n_rows, table.n_cols);
    op_clear(run, back->d_distances);
}

static void derive_attention(Run *run, void *context, View dz) {
    Saved *saved = context;
    Attention *in = &saved->in;
    in->queries = &saved->queries;
    in->keys = &saved->keys;
    in->mask = &saved->mask;
    in->scores = in->pattern = NULL;
    size_t n_sequences = in->queries->n_sequences;
    Backward back = {{.in = in}, ARENA_NEW(&run->scratch, size_t, n_sequences + 1), .dz = dz};
    start_backward(run, &back);
    if (!run_ok(run))
        return;
    for (size_t b = 0, i = 0; b < n_sequences; back.first_bands[++b] = i)
        while (i < back.job.bands.count && back.job.bands.items[i].sequence == b)
            i++;
    derive_bands(run, &back);
    for (size_t n = in->relative.keys.n_rows, row = 0; row < back.d_distances.n_rows; row += n)
        tape_add(run, in->relative.keys, view_rows(back.d_distances, row, n));
}

/*
 * Head by head, one head's keys stay in cache for all bands. But many narrow bands share few keys,
 * and memory is read faster in whole rows.
 */
static bool takes_heads_together(const Job *job) {
    enum { MANY_BANDS = 64, NARROW_TILE = 32 * 1024 };
    return needs_heads_in_order(job->in->scores) || needs_heads_in_order(job->in->pattern) ||
           (job->bands.count >= MANY_BANDS && job->bands.largest_tile <= NARROW_TILE);
}

View op_attention(Run *run, const Attention *attention, bool *has_blind_query) {
    const Attention *in = attention;
    Job job = {.in = in};
    job.z = op_result(run, in->q.n_rows, in->v.n_cols / in->n_key_heads * in->n_heads);
    ArenaMark mark = arena_mark(&run->scratch);
    if (run_ok(run))
        job.bands = bands_plan(run, in);
    if (!job.bands.items)
        return (View){0};

    job.n_heads_per_task = takes_heads_together(&job) ? in->n_heads : 1;
    job.by_distance = in->relative.queries.data ? allocate_tiles(run, &job) : NULL;
    hook_expect_tiles(run, in->scores, job.bands.largest_tile);
    hook_expect_tiles(run, in->pattern, job.bands.largest_tile);
    if (hook_edits(in->scores) || hook_edits(in->pattern)) {
        run_with_edits(run, &job);
    } else {
        job.tiles = allocate_tiles(run, &job);
        run_stages(run, &job, STAGE_SCORE, STAGE_WEIGH);
    }
    arena_release(&run->scratch, mark);
    hook_read(run, in->scores, (View){0}, in->queries);
    hook_read(run, in->pattern, (View){0}, in->queries);
    *has_blind_query |= job.has_blind_query;
    Saved saved = {*in, *in->queries, *in->keys, *in->mask};
    return tape_record(run, job.z, derive_attention, &saved, sizeof saved);
}
