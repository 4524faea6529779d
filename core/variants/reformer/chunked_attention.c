
#include <math.h>
#include <string.h>

#include "core/base/size.h"
#include "core/ops/pointwise.h"
#include "core/ops/tape.h"
#include "core/variants/reformer/chunked_attention.h"

/* A tile has queries of one chunk, and a task has the tiles of a strip of slots. */
enum { STRIP_SLOTS = 2 * TILE_QUERIES };
enum { SOFTMAX_COST = 60, SORT_COST = 1000 };

/* A value that the backward pass reads is either here or in run->scratch. */
typedef struct {
    Attention in;
    View buckets;
    size_t n_rounds;
    Chunks *chunks; /* (sequences, heads) */
    size_t most_queries, most_keys;
    View z;
    double *log_totals; /* (tokens, heads): of the exponentials of the scores so far */
} Plan;

typedef struct Job Job;
typedef void TileWork(const Job *job, const ChunkTile *tile, size_t worker);

struct Job {
    const Plan *plan;
    TileWork *work;
    ChunkTile *tiles;
    size_t round;
    Span strips;
    View outputs;  /* room on each worker for as many vectors as queries or keys */
    View d_scores; /* the rest is for the backward pass: a tile of these on each worker */
    View dz, dq, dk, dv, tile_dz; /* a constant's is empty */
};

static void sort_head(void *context, size_t task, size_t worker) {
    (void)worker;
    const Plan *plan = context;
    ChunkTile head = {task / plan->in.n_heads, task % plan->in.n_heads};
    chunks_sort(&plan->chunks[task],
                plan->buckets.data ? chunk_tile_head(&head, &plan->in, plan->buckets) : (View){0});
}

static void make_chunks(Run *run, Plan *plan, const Chunking *chunking) {
    size_t n_heads = plan->in.n_heads, n = plan->in.queries.n_sequences * n_heads;
    plan->chunks = ARENA_NEW(&run->scratch, Chunks, n);
    for (size_t i = 0; i < n && run_ok(run); i++) {
        plan->chunks[i] =
            chunks_create(run, chunking, &plan->in.queries.sequences[i / n_heads], plan->n_rounds);
        plan->most_keys = size_max(plan->most_keys, chunks_widest_view(&plan->chunks[i]));
    }
    plan->most_queries =
        size_min(TILE_QUERIES, size_min(chunking->length, plan->in.queries.longest));
    op_parallel(run, n, plan->in.queries.longest * plan->n_rounds * SORT_COST, sort_head, plan);
}

/* A chunk's tiles start at its own multiples of TILE_QUERIES, and belong where they start. */
static void work_on_strip(void *context, size_t task, size_t worker) {
    const Job *job = context;
    const Attention *in = &job->plan->in;
    size_t which = task / job->strips.count, strip = job->strips.first + task % job->strips.count;
    const Chunks *chunks = &job->plan->chunks[which];
    ChunkTile tile = job->tiles[worker];
    tile.sequence = which / in->n_heads;
    tile.head = which % in->n_heads;
    tile.shuns_self = job->plan->buckets.data != NULL;
    size_t end = size_min((strip + 1) * STRIP_SLOTS, chunks->tokens.count);
    for (size_t slot = strip * STRIP_SLOTS; slot < end && job->round < chunks->n_rounds;) {
        size_t chunk = slot / chunks->chunking.length, at = slot % chunks->chunking.length;
        TokenList members = chunks_members(chunks, job->round, chunk);
        size_t count = size_min(TILE_QUERIES - at % TILE_QUERIES, members.count - at);
        slot += count;
        if (at % TILE_QUERIES != 0)
            continue;
        tile.queries = (TokenList){members.items + at, count};
        tile.keys.count = 0;
        chunks_add_view(chunks, job->round, chunk, &tile.keys);
        chunk_tile_trim_keys(&tile, in);
        if (tile.keys.count > 0)
            job->work(job, &tile, worker);
    }
}

static size_t strip_cost(const Plan *plan) {
    size_t per_score = 2 * plan->z.n_cols / plan->in.n_heads + SOFTMAX_COST;
    return size_min(STRIP_SLOTS, plan->in.queries.longest) * plan->most_keys * per_score;
}

/* Each round, `n_at_once` strips of every head at a time. */
static void work_on_all(Run *run, Job *job, size_t n_at_once) {
    const Plan *plan = job->plan;
    size_t n_strips = size_div_up(plan->in.queries.longest, STRIP_SLOTS);
    for (job->round = 0; job->round < plan->n_rounds; job->round++)
        for (size_t first = 0; first < n_strips; first += job->strips.count) {
            job->strips = (Span){first, size_min(n_at_once, n_strips - first)};
            op_parallel(run, plan->in.queries.n_sequences * plan->in.n_heads * job->strips.count,
                        strip_cost(plan), work_on_strip, job);
        }
}

/* The part of `all` that is one worker's, as (n_rows, n_cols). */
static View room_of(View all, size_t worker, size_t n_rows, size_t n_cols) {
    return view_of(view_row(all, worker), n_rows, n_cols);
}

static View create_rooms(Run *run, size_t n_rows, size_t n_cols) {
    return op_result(run, pool_width(run->options.pool),
                     size_round_up(size_mul(n_rows, n_cols), 16));
}

static double *log_total_of(const Plan *plan, const ChunkTile *tile, size_t i) {
    size_t token =
        plan->in.queries.sequences[tile->sequence].first + (size_t)tile->queries.items[i];
    return &plan->log_totals[token * plan->in.n_heads + tile->head];
}

/* Each query's weights within this round, and the log of their denominator: -inf with no key. */
static View weigh(const Attention *in, const ChunkTile *tile, float log_totals[TILE_QUERIES]) {
    View weights = chunk_tile_multiply(tile, in);
    for (size_t i = 0; i < weights.n_rows; i++) {
        Span seen = chunk_tile_mask(tile, in, i, view_row(weights, i), 0);
        float *line = view_row(weights, i) + seen.first;
        log_totals[i] = seen.count ? kernels.log_sum_exp(line, seen.count) : -INFINITY;
        if (seen.count && !kernels.softmax(line, seen.count))
            log_totals[i] = -INFINITY;
    }
    return weights;
}

/* A query is in one tile a round, so its running sum needs no lock. */
static void attend(const Job *job, const ChunkTile *tile, size_t worker) {
    const Plan *plan = job->plan;
    const Attention *in = &plan->in;
    float log_totals[TILE_QUERIES];
    View weights = weigh(in, tile, log_totals);
    View v = tokens_gather(tile->keys, chunk_tile_head(tile, in, in->v), tile->v);
    View sums = room_of(job->outputs, worker, weights.n_rows, v.n_cols);
    kernel_product(weights, v, sums);
    for (size_t i = 0; i < sums.n_rows; i++) {
        double *total = log_total_of(plan, tile, i), own = log_totals[i];
        float *z = view_row(chunk_tile_head(tile, in, plan->z), (size_t)tile->queries.items[i]);
        if (*total == -INFINITY) {
            memcpy(z, view_row(sums, i), sums.n_cols * sizeof *z);
            *total = own;
        } else if (own != -INFINITY) {
            *total = fmax(*total, own) + log1p(exp(-fabs(*total - own)));
            double share = exp(own - *total);
            kernels.blend((Blend){(float)(1 - share), (float)share}, z, view_row(sums, i), z,
                          sums.n_cols);
        }
    }
}

/* Adds a b, or a^T b, to the tokens' rows of a gradient, unless that is empty. */
static void add_gradient(const Job *job, const ChunkTile *tile, size_t worker, View a, View b,
                         bool is_of_keys, View gradient) {
    if (!gradient.data)
        return;
    TokenList tokens = is_of_keys ? tile->keys : tile->queries;
    View part = room_of(job->outputs, worker, tokens.count, b.n_cols);
    memset(part.data, 0, part.n_rows * part.n_cols * sizeof(float));
    (is_of_keys ? kernel_add_outer_products : kernel_add_product)(a, b, part);
    for (size_t i = 0; i < tokens.count; i++) {
        float *sum =
            view_row(chunk_tile_head(tile, &job->plan->in, gradient), (size_t)tokens.items[i]);
        kernels.add(view_row(part, i), sum, sum, part.n_cols);
    }
}

/* With p the weights among all rounds, a score's gradient is p (dz . v - dz . z). */
static void tile_backward(const Job *job, const ChunkTile *tile, size_t worker) {
    const Plan *plan = job->plan;
    const Attention *in = &plan->in;
    float log_totals[TILE_QUERIES];
    View weights = weigh(in, tile, log_totals);
    View v = tokens_gather(tile->keys, chunk_tile_head(tile, in, in->v), tile->v);
    View dz = tokens_gather(tile->queries, chunk_tile_head(tile, in, job->dz),
                            room_of(job->tile_dz, worker, weights.n_rows, v.n_cols));
    View d_scores = room_of(job->d_scores, worker, weights.n_rows, weights.n_cols);
    kernel_product_transposed(dz, v, in->scale, d_scores);
    for (size_t i = 0, n = weights.n_cols; i < weights.n_rows; i++) {
        float *p = view_row(weights, i), *d = view_row(d_scores, i);
        const float *z =
            view_row(chunk_tile_head(tile, in, plan->z), (size_t)tile->queries.items[i]);
        if (log_totals[i] != -INFINITY)
            kernels.scale(p, (float)exp(log_totals[i] - *log_total_of(plan, tile, i)), p, n);
        float mean = in->scale * (float)kernels.dot(view_row(dz, i), z, dz.n_cols);
        kernels.blend((Blend){1, 0, -mean}, d, d, d, n);
        kernels.multiply(p, d, d, n);
    }
    add_gradient(job, tile, worker, d_scores, view_rows(tile->k, 0, v.n_rows), false, job->dq);
    add_gradient(job, tile, worker, d_scores, view_rows(tile->q, 0, dz.n_rows), true, job->dk);
    add_gradient(job, tile, worker, weights, dz, true, job->dv);
}

static Job start_job(Run *run, const Plan *plan, TileWork *work) {
    Job job = {plan, work, chunk_tiles_create(run, &plan->in, plan->most_queries, plan->most_keys)};
    job.outputs = create_rooms(run, size_max(plan->most_queries, plan->most_keys),
                               plan->z.n_cols / plan->in.n_heads);
    return job;
}

/* A head's strips go one at a time, since neighbouring ones add to the same keys. */
static void chunked_backward(Run *run, void *saved, View dz) {
    Plan *plan = saved;
    Job job = start_job(run, plan, tile_backward);
    job.d_scores = create_rooms(run, plan->most_queries, plan->most_keys);
    job.tile_dz = create_rooms(run, plan->most_queries, dz.n_cols / plan->in.n_heads);
    job.dz = dz;
    job.dq = tape_gradient(run, plan->in.q);
    job.dk = tape_gradient(run, plan->in.k);
    job.dv = tape_gradient(run, plan->in.v);
    work_on_all(run, &job, 1);
}

/* Fills z and the totals. Returns whether some query saw no key. */
static bool attend_in_rounds(Run *run, Plan *plan) {
    size_t n_totals = plan->in.queries.n_tokens * plan->in.n_heads;
    plan->log_totals = arena_alloc(&run->scratch, n_totals, sizeof *plan->log_totals);
    if (!plan->log_totals)
        return false;
    for (size_t i = 0; i < n_totals; i++)
        plan->log_totals[i] = -INFINITY;
    op_clear(run, plan->z);
    ArenaMark mark = arena_mark(&run->scratch);
    Job job = start_job(run, plan, attend);
    work_on_all(run, &job, SIZE_MAX);
    arena_release(&run->scratch, mark);
    for (size_t i = 0; i < n_totals && run_ok(run); i++)
        if (plan->log_totals[i] == -INFINITY)
            return true;
    return false;
}

/*
 * transformers holds a denominator's log in a float, which near LSH_OWN_SCORE has steps of 1/128.
 * So a token that sees only itself, but more than once, gets its value times up to 1.004. This is
 * that factor, which a checkpoint needs if it is to give transformers' numbers.
 */
static float rounding_gain(const Chunks *chunks, size_t token, TokenList room) {
    float logs[CHUNKS_MOST_ROUNDS], top = -INFINITY, n_seen = 0, sum = 0;
    for (size_t round = 0; round < chunks->n_rounds; round++) {
        room.count = 0;
        chunks_add_view(chunks, round, chunks_find(chunks, round, token), &room);
        float count = (float)tokens_within(room, (Span){token, 1}).count;
        logs[round] = LSH_OWN_SCORE + logf(count);
        top = fmaxf(top, logs[round]);
        n_seen += count;
    }
    for (size_t round = 0; round < chunks->n_rounds; round++)
        sum += expf(logs[round] - top);
    return n_seen * expf(LSH_OWN_SCORE - (top + logf(sum)));
}

static View round_as_transformers(Run *run, const Plan *plan, View z) {
    size_t n_heads = plan->in.n_heads;
    TokenList room = {arena_alloc(&run->scratch, plan->most_keys, sizeof(int32_t))};
    View gains = {0};
    for (size_t i = 0; i < plan->in.queries.n_sequences * n_heads; i++) {
        ChunkTile head = {i / n_heads, i % n_heads, .queries = {&(int32_t){0}, 1}};
        Span tokens = run_ok(run) ? plan->chunks[i].tokens : (Span){0};
        for (size_t token = tokens.first; token < tokens.first + tokens.count; token++) {
            head.queries.items[0] = (int32_t)token;
            bool is_alone = fabs(*log_total_of(plan, &head, 0) / LSH_OWN_SCORE - 1) < 0.1;
            if (is_alone && !run_continue(run))
                break;
            float gain = is_alone ? rounding_gain(&plan->chunks[i], token, room) : 1;
            if (gain != 1 && !gains.data)
                view_fill(gains = op_result(run, z.n_rows, z.n_cols), 1);
            if (gain != 1 && gains.data)
                view_fill(view_rows(chunk_tile_head(&head, &plan->in, gains), token, 1), gain);
        }
    }
    return gains.data ? op_multiply(run, z, gains) : z;
}

View op_chunked_attention(Run *run, const Attention *attention, const Chunking *chunking,
                          View buckets, bool *has_blind_query) {
    Plan plan = {.in = *attention, .buckets = buckets};
    plan.n_rounds = buckets.data ? buckets.n_cols / attention->n_heads : 1;
    plan.z = op_result(run, attention->v.n_rows, attention->v.n_cols);
    make_chunks(run, &plan, chunking);
    if (!run_ok(run))
        return (View){0};
    *has_blind_query |= attend_in_rounds(run, &plan);

    View z = tape_record(run, plan.z, chunked_backward, &plan, sizeof plan);
    if (hook_edits(attention->scores) || hook_edits(attention->pattern))
        z = chunked_hooks_edit(run, attention, plan.chunks, buckets.data != NULL, has_blind_query);
    else if (attention->scores || attention->pattern)
        chunked_hooks_read(run, attention, plan.chunks, buckets.data != NULL);
    return chunking->ring.multiple && buckets.data ? round_as_transformers(run, &plan, z) : z;
}
