/*
 * Chunked attention as hooks see it: a line for each query, with its keys of all rounds merged in
 * the tokens' order.
 */
#include <math.h>

#include "core/base/size.h"
#include "core/kernels/kernels.h"
#include "core/ops/op.h"
#include "core/variants/reformer/chunked_attention.h"

enum { TASK_LINES = 8, MANY_KEYS = 1 << 16, COST_PER_KEY = 800 };

typedef struct Job Job;
typedef void LineWork(const Job *job, const ChunkTile *tile, const float *log_counts,
                      size_t worker);

struct Job {
    const Attention *in;
    const Chunks *chunks;
    bool shuns_self;
    LineWork *work;
    View bias; /* for edits */
    ChunkTile *tiles;
    View log_counts; /* a line for each worker */
    int32_t *views;  /* likewise, for one round's keys */
    size_t n_lines_per_task, n_tasks_per_sequence;
};

/* Lists each key once, and the log of how often it was there. */
static void count_repeats(TokenList *keys, float *log_counts) {
    size_t n_distinct = 0;
    for (size_t j = 0, count; j < keys->count; j += count) {
        for (count = 1; j + count < keys->count && keys->items[j + count] == keys->items[j];)
            count++;
        log_counts[n_distinct] = count > 1 ? logf((float)count) : 0;
        keys->items[n_distinct++] = keys->items[j];
    }
    keys->count = n_distinct;
}

/*
 * A row of one chunk takes one round. Padding makes it several chunks, in whose every round its
 * tokens all meet again. That changes no weight, and must not show in the scores either.
 */
static void ignore_padding_rounds(const Chunking *chunking, Sequence row, View log_counts) {
    row.length -= size_min(row.length, row.n_leading + row.n_trailing);
    row.n_leading = 0;
    if (chunks_padded_length(chunking, &row) > chunking->length)
        return;
    float least = INFINITY;
    for (size_t j = 0; j < log_counts.n_cols; j++)
        least = fminf(least, log_counts.data[j]);
    for (size_t j = 0; j < log_counts.n_cols; j++)
        log_counts.data[j] -= least;
}

static void work_on_line(const Job *job, ChunkTile tile, size_t query, size_t worker) {
    const Chunks *chunks = &job->chunks[tile.sequence * job->in->n_heads + tile.head];
    tile.queries = (TokenList){&(int32_t){(int32_t)query}, 1};
    /* Round by round, since merging each chunk into the whole would take the square of the time. */
    for (size_t round = 0; query >= chunks->tokens.first && round < chunks->n_rounds; round++) {
        TokenList view = {job->views + worker * job->log_counts.n_cols};
        chunks_add_view(chunks, round, chunks_find(chunks, round, query), &view);
        tokens_merge(&tile.keys, view);
    }
    chunk_tile_trim_keys(&tile, job->in);
    count_repeats(&tile.keys, view_row(job->log_counts, worker));
    ignore_padding_rounds(&chunks->chunking, job->in->queries.sequences[tile.sequence],
                          view_of(view_row(job->log_counts, worker), 1, tile.keys.count));
    job->work(job, &tile, view_row(job->log_counts, worker), worker);
}

/* A query's heads go one after another, as some hooks need. */
static void work_on_lines(void *context, size_t task, size_t worker) {
    const Job *job = context;
    ChunkTile tile = job->tiles[worker];
    tile.sequence = task / job->n_tasks_per_sequence;
    tile.shuns_self = job->shuns_self;
    size_t first = task % job->n_tasks_per_sequence * job->n_lines_per_task;
    size_t end =
        size_min(first + job->n_lines_per_task, job->in->queries.sequences[tile.sequence].length);
    for (size_t query = first; query < end; query++)
        for (tile.head = 0; tile.head < job->in->n_heads; tile.head++)
            work_on_line(job, tile, query, worker);
}

static void work_on_all(Run *run, Job *job) {
    const Layout *layout = &job->in->queries;
    size_t most_keys = 0;
    for (size_t b = 0; b < layout->n_sequences; b++) {
        const Chunks *chunks = &job->chunks[b * job->in->n_heads];
        most_keys = size_max(most_keys, chunks->n_rounds * chunks_widest_view(chunks));
    }
    ArenaMark mark = arena_mark(&run->scratch);
    job->tiles = chunk_tiles_create(run, job->in, 1, most_keys);
    job->log_counts = op_result(run, pool_width(run->options.pool), size_round_up(most_keys, 16));
    job->views = arena_alloc(&run->scratch, job->log_counts.n_rows * job->log_counts.n_cols,
                             sizeof(int32_t));
    hook_expect_tiles(run, job->in->scores, most_keys);
    hook_expect_tiles(run, job->in->pattern, most_keys);
    size_t n_keys = job->in->n_heads * most_keys;
    job->n_lines_per_task = n_keys > MANY_KEYS ? 1 : TASK_LINES;
    job->n_tasks_per_sequence = size_div_up(layout->longest, job->n_lines_per_task);
    op_parallel(run, layout->n_sequences * job->n_tasks_per_sequence,
                job->n_lines_per_task * n_keys * COST_PER_KEY, work_on_lines, job);
    arena_release(&run->scratch, mark);
}

static void show_line(const Job *job, const ChunkTile *tile, const float *log_counts,
                      size_t worker) {
    const Attention *in = job->in;
    size_t n = tile->keys.count;
    Tile seen = {.sequence = tile->sequence,
                 .head = tile->head,
                 .queries = {(size_t)tile->queries.items[0], 1},
                 .keys = {0, n},
                 .n_keys = in->keys.sequences[tile->sequence].length,
                 .values = view_of(tile->scores.data, 1, n),
                 .worker = worker,
                 .key_ids = tile->keys.items};
    if (n > 0) {
        chunk_tile_mask(tile, in, 0, chunk_tile_multiply(tile, in).data, -INFINITY);
        kernels.add(seen.values.data, log_counts, seen.values.data, n);
    }
    hook_read_tile(in->scores, &seen);
    if (n > 0)
        kernels.softmax(seen.values.data, n);
    hook_read_tile(in->pattern, &seen);
}

void chunked_hooks_read(Run *run, const Attention *in, const Chunks *chunks, bool shuns_self) {
    work_on_all(run, &(Job){in, chunks, shuns_self, show_line});
    hook_read(run, in->scores, (View){0}, &in->queries);
    hook_read(run, in->pattern, (View){0}, &in->queries);
}

static void bias_line(const Job *job, const ChunkTile *tile, const float *log_counts,
                      size_t worker) {
    (void)worker;
    int32_t query = tile->queries.items[0];
    View line = view_rows(chunk_tile_head(tile, job->in, job->bias), (size_t)query, 1);
    view_fill(line, -INFINITY);
    for (size_t j = 0; line.data && j < tile->keys.count; j++) {
        int32_t key = tile->keys.items[j];
        line.data[key] = log_counts[j] + (key == query && job->shuns_self ? LSH_OWN_SCORE : 0);
    }
}

View chunked_hooks_edit(Run *run, const Attention *in, const Chunks *chunks, bool shuns_self,
                        bool *has_blind_query) {
    Attention masked = *in;
    View bias = op_result(run, in->q.n_rows, size_mul(in->n_heads, in->keys.longest));
    work_on_all(run, &(Job){in, chunks, shuns_self, bias_line, bias});
    masked.mask.token_bias = view_cols(bias, 0, in->keys.longest);
    return op_attention(run, &masked, has_blind_query);
}
