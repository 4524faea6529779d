#include "core/ops/attention/attention.h"

#include <math.h>
#include <stdatomic.h>

#include "core/base/size.h"
#include "core/kernels/kernels.h"
#include "core/ops/attention/tiles.h"
#include "core/ops/op.h"

/* A tile goes through all three at once, unless an edit must see the whole matrix in between. */
enum { STAGE_SCORE = 1, STAGE_SOFTMAX = 2, STAGE_WEIGH = 4 };

/* What even the smallest tile costs, in op_parallel's multiply-adds. */
enum { TILE_COST = 40 * 1000 };

typedef struct {
    const Attention *in;
    Tiling tiling;
    size_t n_heads_per_task;
    unsigned stages;
    View whole; /* (query tokens, H * longest S) when there are edits, else empty */
    View z;     /* (query tokens, H * d) */
    atomic_bool has_blind_query;
} Job;

/* Moves the tile into the whole matrix. An edit may copy from around it, so that is set too. */
static void move_into_whole(const Job *job, Tile *tile) {
    View all_keys = tile_queries(job->in, tile, job->whole);
    size_t end = tile->keys.first + tile->keys.count;
    float hidden = job->stages == STAGE_SCORE ? -INFINITY : 0;
    view_fill(view_cols(all_keys, 0, tile->keys.first), hidden);
    view_fill(view_cols(all_keys, end, all_keys.n_cols - end), hidden);
    tile->values = view_cols(all_keys, tile->keys.first, tile->keys.count);
}

/* Shows the tile to its readers. No edit may uncover a hidden key, so those are hidden again. */
static void show(const Attention *in, const Hook *hooks, const Tile *tile, float hidden) {
    if (hook_edits(hooks))
        tile_hide(in, tile, hidden);
    hook_read_tile(hooks, tile);
}

static void attend_tile(Job *job, Tile tile) {
    const Attention *in = job->in;
    if (job->whole.data)
        move_into_whole(job, &tile);
    if (job->stages & STAGE_SCORE)
        tile_score(&job->tiling, in, &tile);
    if (job->stages & STAGE_SOFTMAX) {
        show(in, in->scores, &tile, -INFINITY);
        if (!tile_softmax(in, &tile))
            job->has_blind_query = true;
    }
    if (job->stages & STAGE_WEIGH) {
        show(in, in->pattern, &tile, 0);
        View z = tile_queries(in, &tile, job->z);
        if (tile.keys.count > 0)
            kernel_product(tile.values, tile_keys(in, &tile, in->v), z);
        else
            view_fill(z, 0);
    }
}

static void attend(void *context, size_t task, size_t worker) {
    Job *job = context;
    size_t range = task % job->tiling.count;
    size_t first = task / job->tiling.count * job->n_heads_per_task;
    for (size_t head = first; head < first + job->n_heads_per_task; head++)
        attend_tile(job, tiling_tile(&job->tiling, job->in, range, head, worker));
}

static void run_stages(Run *run, Job *job, unsigned stages) {
    const Attention *in = job->in;
    job->stages = stages;
    size_t per_value = (in->q.n_cols + job->z.n_cols) / in->n_heads + SOFTMAX_COST;
    /* With few queries the time goes into reading the keys, as if there were some more. */
    size_t n_values = size_max(job->tiling.largest, 8 * job->tiling.ranges[0].keys.count);
    size_t per_tile = size_add(size_mul(n_values, per_value), TILE_COST);
    op_parallel(run, job->tiling.count * (in->n_heads / job->n_heads_per_task),
                size_mul(per_tile, job->n_heads_per_task), attend, job);
}

static View create_whole(Run *run, const Attention *in) {
    return op_result(run, in->q.n_rows, size_mul(in->n_heads, in->keys.longest));
}

/* If `saved` has room, the weights stay there for the backward pass. */
static void run_with_edits(Run *run, Job *job, const Attended *saved) {
    const Attention *in = job->in;
    job->whole = saved->weights.data ? saved->weights : create_whole(run, in);
    run_stages(run, job, STAGE_SCORE);
    hook_edit(run, in->scores, job->whole, &in->queries);
    run_stages(run, job, STAGE_SOFTMAX);
    if (saved->softmax.data)
        op_copy(run, job->whole, saved->softmax);
    hook_edit(run, in->pattern, job->whole, &in->queries);
    run_stages(run, job, STAGE_WEIGH);
}

/*
 * Head by head, one head's keys stay in cache for all its tiles. But many narrow tiles share few
 * keys, and memory is read faster in whole rows.
 */
static bool takes_heads_together(const Job *job) {
    enum { MANY_TILES = 64, NARROW_TILE = 32 * 1024 };
    for (const Hook *hook = job->in->pattern; hook; hook = hook->next)
        if (hook->needs_heads_in_order)
            return true;
    return job->tiling.count >= MANY_TILES && job->tiling.largest <= NARROW_TILE;
}

View op_attention(Run *run, const Attention *attention, bool *has_blind_query) {
    const Attention *in = attention;
    Job job = {.in = in};
    job.z = op_result(run, in->q.n_rows, in->v.n_cols / in->n_key_heads * in->n_heads);
    bool has_edits = hook_edits(in->scores) || hook_edits(in->pattern);
    Attended saved = {*in};
    if (run->tape && has_edits)
        saved = (Attended){*in, create_whole(run, in), create_whole(run, in)};
    ArenaMark mark = arena_mark(&run->scratch);
    job.tiling = tiling_plan(run, in);
    if (!job.tiling.ranges)
        return (View){0};

    job.n_heads_per_task = takes_heads_together(&job) ? in->n_heads : 1;
    hook_expect_tiles(run, in->scores, job.tiling.largest);
    hook_expect_tiles(run, in->pattern, job.tiling.largest);
    if (has_edits)
        run_with_edits(run, &job, &saved);
    else
        run_stages(run, &job, STAGE_SCORE | STAGE_SOFTMAX | STAGE_WEIGH);
    arena_release(&run->scratch, mark);
    hook_read(run, in->scores, (View){0}, &in->queries);
    hook_read(run, in->pattern, (View){0}, &in->queries);
    *has_blind_query |= job.has_blind_query;
    return tape_record(run, job.z, attention_backward, &saved, sizeof saved);
}
