#include "core/variants/reformer/hashing.h"

#include <math.h>

#include "core/base/random.h"
#include "core/base/size.h"
#include "core/kernels/kernels.h"

enum { TILE_ROWS = 48, CHOICE_COST = 30 };

size_t hashing_count(BucketCount buckets) {
    size_t count = 1;
    for (size_t i = 0; i < HASHING_MOST_FACTORS && buckets.factors[i]; i++)
        count = size_mul(count, buckets.factors[i]);
    return count;
}

BucketCount hashing_split(size_t n) {
    BucketCount best = {{n}};
    for (size_t low = 2; low * low <= n; low += 2)
        if (n % (2 * low) == 0)
            best = (BucketCount){{low, n / low}};
    return best;
}

/*
 * As in transformers, the largest power of two within twice the number of chunks. Only a ring
 * counts the padding at a row's end: elsewhere that must change nothing.
 */
static BucketCount buckets_of(const Hashing *hashing, const Chunking *chunking,
                              const Sequence *sequence) {
    if (hashing->buckets.factors[0])
        return hashing->buckets;
    size_t n_tokens = chunks_padded_length(chunking, sequence);
    if (!chunking->ring.multiple)
        n_tokens -= size_min(sequence->n_trailing, n_tokens);
    size_t n_chunks = n_tokens / chunking->length, n = 2;
    while (n <= n_chunks && n < HASHING_MOST_BUCKETS)
        n *= 2;
    return n > hashing->most_whole ? hashing_split(n) : (BucketCount){{n}};
}

typedef struct {
    const Hashing *hashing;
    size_t n_heads;
    BucketCount count;
    View directions;  /* (n_heads * d, n_rounds * directions) */
    View projections; /* TILE_ROWS for each worker */
    View x, buckets;  /* of the tokens at hand */
    const bool *is_padding;
} Job;

static void draw_directions(Run *run, Job *job) {
    size_t width = 0;
    for (size_t i = 0; i < HASHING_MOST_FACTORS; i++)
        width += job->hashing->n_rounds * job->count.factors[i] / 2;
    job->directions = op_result(run, job->x.n_cols, width);
    job->projections = op_result(run, pool_width(run->options.pool) * TILE_ROWS, width);
    Random random;
    random_seed(&random, job->hashing->seed);
    size_t n_values = job->directions.n_rows * width;
    for (size_t at = 0, n; at < n_values && run_continue(run); at += n) {
        n = random_next_part(n_values - at);
        random_fill_normal(&random, job->directions.data + at, n);
    }
}

/* The first largest of n projections followed by their negatives. */
static size_t nearest_direction(const float *projections, size_t n) {
    float high = projections[0], low = high;
    for (size_t i = 1; i < n; i++) {
        high = projections[i] > high ? projections[i] : high;
        low = projections[i] < low ? projections[i] : low;
    }
    bool is_opposite = -low > high;
    size_t at = 0;
    while (at + 1 < n && projections[at] != (is_opposite ? low : high))
        at++;
    return is_opposite ? n + at : at;
}

/* The first factor is the lowest digit of the id. */
static size_t choose_bucket(BucketCount count, const float *projections) {
    size_t bucket = 0, unit = 1;
    for (size_t i = 0; i < HASHING_MOST_FACTORS && count.factors[i]; i++) {
        bucket += unit * nearest_direction(projections, count.factors[i] / 2);
        projections += count.factors[i] / 2;
        unit *= count.factors[i];
    }
    return bucket;
}

static void hash_tile(void *context, size_t task, size_t worker) {
    const Job *job = context;
    size_t head = task % job->n_heads, first = task / job->n_heads * TILE_ROWS;
    size_t d = job->x.n_cols / job->n_heads, n_rounds = job->hashing->n_rounds;
    View x = view_rows(job->x, first, size_min(TILE_ROWS, job->x.n_rows - first));
    View projections = view_rows(job->projections, worker * TILE_ROWS, x.n_rows);
    kernel_product(view_cols(x, head * d, d), view_rows(job->directions, head * d, d), projections);
    for (size_t i = 0; i < x.n_rows; i++) {
        bool is_padding = job->is_padding && job->is_padding[first + i];
        float *buckets = view_row(job->buckets, first + i) + head * n_rounds;
        for (size_t round = 0; round < n_rounds; round++) {
            const float *own = view_row(projections, i) + round * (projections.n_cols / n_rounds);
            buckets[round] =
                (float)(is_padding ? hashing_count(job->count) : choose_bucket(job->count, own));
        }
    }
}

static void hash_tokens(Run *run, Job *job) {
    ArenaMark mark = arena_mark(&run->scratch);
    draw_directions(run, job);
    size_t d = job->x.n_cols / job->n_heads;
    op_parallel(run, size_div_up(job->x.n_rows, TILE_ROWS) * job->n_heads,
                TILE_ROWS * job->directions.n_cols * (d + CHOICE_COST), hash_tile, job);
    arena_release(&run->scratch, mark);
}

View op_hash(Run *run, const Hashing *hashing, const Chunking *chunking, View x, size_t n_heads,
             const Layout *layout, const bool *is_padding) {
    View buckets = op_result(run, x.n_rows, n_heads * hashing->n_rounds);
    /* Neighbouring sequences with one number of buckets share their directions. */
    for (size_t b = 0; b < layout->n_sequences && run_ok(run);) {
        Job job = {hashing, n_heads, buckets_of(hashing, chunking, &layout->sequences[b])};
        Span rows = {layout->sequences[b].first, 0};
        do
            rows.count += layout->sequences[b++].length;
        while (b < layout->n_sequences &&
               hashing_count(buckets_of(hashing, chunking, &layout->sequences[b])) ==
                   hashing_count(job.count));
        job.x = view_rows(x, rows.first, rows.count);
        job.buckets = view_rows(buckets, rows.first, rows.count);
        job.is_padding = is_padding ? is_padding + rows.first : NULL;
        hash_tokens(run, &job);
    }
    return run_ok(run) ? buckets : (View){0};
}

bool hashing_check(Run *run, View buckets, const char *name) {
    for (size_t i = 0; i < buckets.n_rows; i++)
        for (size_t j = 0; j < buckets.n_cols; j++) {
            float id = view_row(buckets, i)[j];
            if (!(id >= 0 && id <= HASHING_MOST_BUCKETS && id == floorf(id)))
                return run_invalid(run, "invalid_value", "edits",
                                   "An edit left %g in `%s`, but a bucket's id is a whole number "
                                   "from 0 to %d. Change the edit's value, or its `at`.",
                                   (double)id, name, HASHING_MOST_BUCKETS);
        }
    return run_ok(run);
}
