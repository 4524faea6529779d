/*
 * The derivative of attention. With p a query's weights and g = dz V^T:
 *
 *     d_scores = scale * p (g - sum(p g))
 *     dQ = d_scores K        dK = d_scores^T Q        dV = p^T dz
 *
 * Edits of the weights stand between g and the softmax, and those of the scores after it. They
 * need the whole matrix, so with any, d_scores is found for all tiles before the last line.
 */
#include "core/base/size.h"
#include "core/kernels/kernels.h"
#include "core/ops/attention/tiles.h"
#include "core/ops/op.h"

typedef struct {
    const Attention *in;
    Tiling tiling;
    size_t *first_ranges; /* (sequences + 1): where each sequence's ranges begin */
    Span round;           /* the ranges at hand, counted within each sequence */
    View d_scores;        /* (workers, largest tile) */
    View dz, dq, dk, dv;  /* a constant's is empty */

    /* With edits, each (query tokens, H * longest S); else empty. */
    View softmax, weights, d_whole;
} Job;

/* Multiplies by the slope of the soft cap, which is that of tanh at product / cap. */
static void pass_soft_cap(const Attention *in, const Tile *tile, View d_scores, float *room) {
    View products = view_of(room, d_scores.n_rows, d_scores.n_cols);
    kernel_product_transposed(tile_queries(in, tile, in->q), tile_keys(in, tile, in->k),
                              in->scale / in->soft_cap, products);
    kernels.slope(ACTIVATION_TANH, room, d_scores.data, d_scores.n_rows * d_scores.n_cols);
}

/* Turns the gradient of a query's weights p into that of its scores. */
static void pass_softmax(const float *p, float *d, size_t n) {
    kernels.multiply(p, d, d, n);
    kernels.blend((Blend){1, (float)-kernels.sum(d, n)}, d, p, d, n);
}

static View part_of_whole(const Attention *in, const Tile *tile, View whole) {
    return view_cols(tile_queries(in, tile, whole), tile->keys.first, tile->keys.count);
}

/* A hidden key's weight has no gradient: no edit could change it. */
static void find_weights_gradient(void *context, size_t task, size_t worker) {
    const Job *job = context;
    const Attention *in = job->in;
    Tile tile = tiling_tile(&job->tiling, in, task / in->n_heads, task % in->n_heads, worker);
    if (tile.keys.count == 0)
        return;
    tile.values = part_of_whole(in, &tile, job->d_whole);
    kernel_product_transposed(tile_queries(in, &tile, job->dz), tile_keys(in, &tile, in->v), 1,
                              tile.values);
    tile_hide(in, &tile, 0);
}

static void find_scores_gradient(void *context, size_t line) {
    const Job *job = context;
    size_t n = job->in->keys.longest;
    pass_softmax(job->softmax.data + line * n, job->d_whole.data + line * n, n);
}

/* Leaves the gradient of the unedited scores in d_whole. */
static void pass_edits(Run *run, Job *job) {
    const Attention *in = job->in;
    job->d_whole = op_result(run, job->weights.n_rows, job->weights.n_cols);
    op_clear(run, job->d_whole);
    op_parallel(run, job->tiling.count * in->n_heads,
                size_mul(job->tiling.largest, job->dz.n_cols / in->n_heads), find_weights_gradient,
                job);
    hook_backward(run, in->pattern, job->d_whole, &in->queries);
    op_each_row(run, job->d_whole.n_rows * in->n_heads, in->keys.longest * SOFTMAX_COST,
                find_scores_gradient, job);
    hook_backward(run, in->scores, job->d_whole, &in->queries);
}

/* Puts the weights in the tile, and writes the gradient of its products. */
static void find_tile_gradient(const Job *job, Tile *tile, View dz, View d_scores) {
    const Attention *in = job->in;
    if (job->d_whole.data) {
        tile->values = part_of_whole(in, tile, job->weights);
        for (size_t i = 0; i < d_scores.n_rows; i++)
            kernels.scale(view_row(part_of_whole(in, tile, job->d_whole), i), in->scale,
                          view_row(d_scores, i), d_scores.n_cols);
        return;
    }
    tile_score(&job->tiling, in, tile);
    tile_softmax(in, tile);
    kernel_product_transposed(dz, tile_keys(in, tile, in->v), in->scale, d_scores);
    for (size_t i = 0; i < d_scores.n_rows; i++)
        pass_softmax(view_row(tile->values, i), view_row(d_scores, i), d_scores.n_cols);
}

static void backward_tile(const Job *job, Tile tile) {
    const Attention *in = job->in;
    View dz = tile_queries(in, &tile, job->dz);
    View d_scores =
        view_of(view_row(job->d_scores, tile.worker), tile.queries.count, tile.keys.count);
    find_tile_gradient(job, &tile, dz, d_scores);
    View weights = tile.values;
    float *room = view_row(job->tiling.spare_rooms, tile.worker);
    if (in->soft_cap > 0)
        pass_soft_cap(in, &tile, d_scores, room);
    if (job->dq.data)
        kernel_add_product(d_scores, tile_keys(in, &tile, in->k), tile_queries(in, &tile, job->dq));

    size_t n_taken = in->term ? in->term->backward(in, &tile, d_scores, dz, room) : 0;
    tile.keys = (Span){tile.keys.first + n_taken, tile.keys.count - n_taken};
    if (tile.keys.count > 0 && job->dk.data)
        kernel_add_outer_products(view_cols(d_scores, n_taken, tile.keys.count),
                                  tile_queries(in, &tile, in->q), tile_keys(in, &tile, job->dk));
    if (tile.keys.count > 0 && job->dv.data)
        kernel_add_outer_products(view_cols(weights, n_taken, tile.keys.count), dz,
                                  tile_keys(in, &tile, job->dv));
}

/* One task has all the queries that share a head of keys, since they add to the same gradients. */
static void backward_key_head(void *context, size_t task, size_t worker) {
    const Job *job = context;
    const Attention *in = job->in;
    size_t sequence = task / in->n_key_heads, n_sharing = in->n_heads / in->n_key_heads;
    size_t first_head = task % in->n_key_heads * n_sharing;
    size_t first = job->first_ranges[sequence] + job->round.first;
    size_t end = size_min(first + job->round.count, job->first_ranges[sequence + 1]);
    for (size_t head = first_head; head < first_head + n_sharing; head++)
        for (size_t range = first; range < end; range++)
            if (job->tiling.ranges[range].keys.count > 0)
                backward_tile(job, tiling_tile(&job->tiling, in, range, head, worker));
}

/* A few ranges of every sequence at a time, since the deadline is heeded only between tasks. */
static void backward_in_rounds(Run *run, Job *job) {
    enum { ROUND_COST = 400 * 1000 * 1000 };
    const Attention *in = job->in;
    size_t n_sequences = in->queries.n_sequences, most_ranges = 0;
    for (size_t b = 0, i = 0; b < n_sequences; b++) {
        while (i < job->tiling.count && job->tiling.ranges[i].sequence == b)
            i++;
        job->first_ranges[b + 1] = i;
        most_ranges = size_max(most_ranges, i - job->first_ranges[b]);
    }
    size_t per_value = 3 * in->q.n_cols + 2 * job->dz.n_cols + in->n_heads * SOFTMAX_COST;
    size_t per_range = size_max(size_mul(job->tiling.largest, per_value) / in->n_key_heads, 1);
    size_t n = size_min(size_max(ROUND_COST / per_range, 1), most_ranges);
    for (job->round = (Span){0, n}; job->round.first < most_ranges; job->round.first += n)
        op_parallel(run, n_sequences * in->n_key_heads, n * per_range, backward_key_head, job);
}

void attention_backward(Run *run, void *context, View dz) {
    const Attended *saved = context;
    const Attention *in = &saved->in;
    Job job = {.in = in, .tiling = tiling_plan(run, in), .dz = dz};
    job.softmax = saved->softmax;
    job.weights = saved->weights;
    if (job.weights.data)
        pass_edits(run, &job);
    job.first_ranges = ARENA_NEW(&run->scratch, size_t, in->queries.n_sequences + 1);
    job.d_scores = op_result(run, job.tiling.rooms.n_rows, job.tiling.largest);
    job.dq = tape_gradient(run, in->q);
    job.dk = tape_gradient(run, in->k);
    job.dv = tape_gradient(run, in->v);
    if (in->term)
        in->term->start_backward(run, in);
    if (run_ok(run))
        backward_in_rounds(run, &job);
    if (in->term)
        in->term->finish_backward(run, in);
}
