#include "core/ops/chunked_lines.h"

#include <math.h>

#include "core/base/size.h"
#include "core/kernels/kernels.h"
#include "core/ops/sheet.h"

enum { TASK_LINES = 8, COST_PER_KEY = 800 };

typedef struct Job Job;
typedef void LineWork(const Job *job, const Sheet *sheet, const float *log_counts, size_t worker);

struct Job {
    const Attention *in;
    const Chunks *chunks;
    bool shuns_self;
    LineWork *work;
    View bias; /* for edits */
    Sheet *sheets;
    View log_counts; /* a line for each worker */
    size_t n_tasks_per_sequence;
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

static void work_on_line(const Job *job, Sheet sheet, size_t query, size_t worker) {
    const Chunks *chunks = &job->chunks[sheet.sequence * job->in->n_heads + sheet.head];
    sheet.queries = (TokenList){&(int32_t){(int32_t)query}, 1};
    for (size_t round = 0; query >= chunks->tokens.first && round < chunks->n_rounds; round++)
        chunks_add_view(chunks, round, chunks_find(chunks, round, query), &sheet.keys);
    sheet_trim_keys(&sheet, job->in);
    count_repeats(&sheet.keys, view_row(job->log_counts, worker));
    job->work(job, &sheet, view_row(job->log_counts, worker), worker);
}

/* A query's heads go one after another, as some hooks need. */
static void work_on_lines(void *context, size_t task, size_t worker) {
    const Job *job = context;
    Sheet sheet = job->sheets[worker];
    sheet.sequence = task / job->n_tasks_per_sequence;
    sheet.shuns_self = job->shuns_self;
    size_t first = task % job->n_tasks_per_sequence * TASK_LINES;
    size_t end = size_min(first + TASK_LINES, job->in->queries->sequences[sheet.sequence].length);
    for (size_t query = first; query < end; query++)
        for (sheet.head = 0; sheet.head < job->in->n_heads; sheet.head++)
            work_on_line(job, sheet, query, worker);
}

static void work_on_all(Run *run, Job *job) {
    const Layout *layout = job->in->queries;
    size_t most_keys = 0;
    for (size_t b = 0; b < layout->n_sequences; b++) {
        const Chunks *chunks = &job->chunks[b * job->in->n_heads];
        most_keys = size_max(most_keys, chunks->n_rounds * chunks_widest_view(chunks));
    }
    ArenaMark mark = arena_mark(&run->scratch);
    job->sheets = sheets_create(run, job->in, 1, most_keys);
    job->log_counts = op_result(run, pool_width(run->options.pool), size_round_up(most_keys, 16));
    hook_expect_tiles(run, job->in->scores, most_keys);
    hook_expect_tiles(run, job->in->pattern, most_keys);
    job->n_tasks_per_sequence = size_div_up(layout->longest, TASK_LINES);
    op_parallel(run, layout->n_sequences * job->n_tasks_per_sequence,
                TASK_LINES * job->in->n_heads * most_keys * COST_PER_KEY, work_on_lines, job);
    arena_release(&run->scratch, mark);
}

static void show_line(const Job *job, const Sheet *sheet, const float *log_counts, size_t worker) {
    const Attention *in = job->in;
    size_t n = sheet->keys.count;
    Tile tile = {sheet->sequence,
                 sheet->head,
                 .queries = {(size_t)sheet->queries.items[0], 1},
                 .keys = {0, n},
                 .n_keys = in->keys->sequences[sheet->sequence].length,
                 .values = view_of(sheet->scores.data, 1, n),
                 .worker = worker,
                 .key_ids = sheet->keys.items};
    if (n > 0) {
        sheet_mask(sheet, in, 0, sheet_multiply(sheet, in).data, -INFINITY);
        kernel_add(tile.values.data, log_counts, tile.values.data, n);
    }
    hook_read_tile(in->scores, &tile);
    if (n > 0)
        kernel_softmax(tile.values.data, n);
    hook_read_tile(in->pattern, &tile);
}

void chunked_lines_show(Run *run, const Attention *in, const Chunks *chunks, bool shuns_self) {
    work_on_all(run, &(Job){in, chunks, shuns_self, show_line});
    hook_read(run, in->scores, (View){0}, in->queries);
    hook_read(run, in->pattern, (View){0}, in->queries);
}

static void bias_line(const Job *job, const Sheet *sheet, const float *log_counts, size_t worker) {
    (void)worker;
    int32_t query = sheet->queries.items[0];
    View line = view_rows(sheet_head(sheet, job->in, job->bias), (size_t)query, 1);
    view_fill(line, -INFINITY);
    for (size_t j = 0; line.data && j < sheet->keys.count; j++) {
        int32_t key = sheet->keys.items[j];
        line.data[key] = log_counts[j] + (key == query && job->shuns_self ? SHEET_OWN_SCORE : 0);
    }
}

View chunked_lines_edit(Run *run, const Attention *in, const Chunks *chunks, bool shuns_self,
                        bool *has_blind_query) {
    Mask mask = *in->mask;
    mask.token_bias = op_result(run, in->q.n_rows, size_mul(in->n_heads, in->keys->longest));
    work_on_all(run, &(Job){in, chunks, shuns_self, bias_line, mask.token_bias});
    mask.token_bias.n_cols /= in->n_heads;
    Attention masked = *in;
    masked.mask = &mask;
    return op_attention(run, &masked, has_blind_query);
}
