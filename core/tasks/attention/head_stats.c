/*
 * Six numbers that say what each attention head does, such as looking at the previous token or
 * doing induction. They are worked out tile by tile, so no weights are ever held.
 */
#include "core/tasks/attention/results.h"

#include <math.h>

#include "core/base/size.h"

enum { ENTROPY, DISTANCE, FIRST_TOKEN, PREVIOUS_TOKEN, DUPLICATE_TOKEN, INDUCTION, N_STATS };

static const char *const NAMES[N_STATS] = {
    "entropy", "distance", "first_token", "previous_token", "duplicate_token", "induction",
};

#define NONE SIZE_MAX
#define NO_SUCH_KEY (-INFINITY)

typedef struct {
    const Batch *batch;
    Indices heads;
    size_t n_heads;
    size_t *earlier_copy; /* for each token, the index in its row of the nearest one, or NONE */
    float *by_query; /* (tokens, H, N_STATS): summed in one order, whichever thread filled it */
    Result *results[N_STATS];
} Stats;

typedef struct {
    Hook hook;
    const Stats *stats;
    size_t slot;
    bool is_edited; /* so a weight may be negative, and then there is no entropy */
} Collector;

static size_t *link_copies(Run *run, const Batch *batch, size_t n_ids) {
    size_t *earlier = arena_alloc(&run->scratch, batch->layout.n_tokens, sizeof *earlier);
    size_t *after_latest = ARENA_NEW(&run->scratch, size_t, n_ids); /* a packed index + 1 */
    for (size_t b = 0; after_latest && b < batch->layout.n_sequences; b++) {
        const Sequence *sequence = &batch->layout.sequences[b];
        for (size_t token = sequence->first; token < sequence->first + sequence->length; token++) {
            earlier[token] = NONE;
            if (!batch->ids || !batch_is_real(batch, token))
                continue;
            size_t *seen = &after_latest[batch->ids[token]];
            if (*seen > sequence->first)
                earlier[token] = *seen - 1 - sequence->first;
            *seen = token + 1;
        }
    }
    return earlier;
}

static float weight_on(const Tile *tile, const float *weights, size_t key) {
    size_t column = tile_column(tile, key);
    return column < tile->keys.count ? weights[column] : 0;
}

/* Eight sums side by side, which the compiler can keep in one vector. */
static float weighted_distance(const float *weights, size_t n, float query) {
    enum { LANES = 8 };
    float sums[LANES] = {0}, total = 0;
    size_t j = 0;
    for (; j + LANES <= n; j += LANES)
        for (int lane = 0; lane < LANES; lane++)
            sums[lane] += weights[j + (size_t)lane] * fabsf((float)j - query + (float)lane);
    for (; j < n; j++)
        total += weights[j] * fabsf((float)j - query);
    for (int lane = 0; lane < LANES; lane++)
        total += sums[lane];
    return total;
}

static bool has_negative(const float *weights, size_t n) {
    for (size_t j = 0; j < n; j++)
        if (weights[j] < 0)
            return true;
    return false;
}

/* Whether token `key` of a row is an earlier copy of token i, which has one. */
static bool is_copy(const Batch *batch, size_t first, size_t key, size_t i) {
    return key < i && batch->ids[first + key] == batch->ids[first + i] &&
           batch_is_real(batch, first + key);
}

/* A sparse tile's keys lie all over the row, and are fewer than the copies may be. */
static void measure_sparse(const Batch *batch, const Tile *tile, size_t i, const float *weights,
                           float *out) {
    size_t first = batch->layout.sequences[tile->sequence].first;
    bool has_copy = out[INDUCTION] != NO_SUCH_KEY;
    out[DISTANCE] = 0;
    for (size_t j = 0; j < tile->keys.count; j++) {
        size_t key = tile_key(tile, j);
        out[DISTANCE] += weights[j] * fabsf((float)key - (float)i);
        out[DUPLICATE_TOKEN] += has_copy && is_copy(batch, first, key, i) ? weights[j] : 0;
        out[INDUCTION] += has_copy && is_copy(batch, first, key - 1, i) ? weights[j] : 0;
    }
}

static void measure(const Stats *stats, const Tile *tile, size_t first_real, size_t i,
                    const float *weights, float *out) {
    size_t first = stats->batch->layout.sequences[tile->sequence].first;
    bool has_previous = i > 0 && batch_is_real(stats->batch, first + i - 1);
    out[ENTROPY] = kernels.entropy(weights, tile->keys.count);
    out[FIRST_TOKEN] = weight_on(tile, weights, first_real);
    out[PREVIOUS_TOKEN] = has_previous ? weight_on(tile, weights, i - 1) : NO_SUCH_KEY;
    size_t copy = stats->earlier_copy[first + i];
    out[DUPLICATE_TOKEN] = out[INDUCTION] = copy == NONE ? NO_SUCH_KEY : 0;
    if (tile->key_ids) {
        measure_sparse(stats->batch, tile, i, weights, out);
        return;
    }
    out[DISTANCE] =
        weighted_distance(weights, tile->keys.count, (float)i - (float)tile->keys.first);
    for (; copy != NONE && copy + 1 >= tile->keys.first; copy = stats->earlier_copy[first + copy]) {
        out[DUPLICATE_TOKEN] += weight_on(tile, weights, copy);
        out[INDUCTION] += weight_on(tile, weights, copy + 1);
    }
}

/* Any memory comes before the tokens, and ends just before the first real one. It has no ids. */
static void measure_with_memory(const Stats *stats, const Tile *tile, size_t first_real, size_t i,
                                const float *weights, float *out) {
    size_t n_slots = stats->batch->n_memory, first = size_max(tile->keys.first, n_slots);
    size_t n_old = size_min(first - tile->keys.first, tile->keys.count);
    Tile tokens = *tile;
    tokens.keys = (Span){first - n_slots, tile->keys.count - n_old};
    measure(stats, &tokens, first_real, i, weights + n_old, out);
    out[ENTROPY] += kernels.entropy(weights, n_old);
    out[DISTANCE] += weighted_distance(weights, n_old, (float)(n_old + i) - (float)first_real);
}

static float *stats_of(const Stats *stats, size_t token, size_t head) {
    return stats->by_query + (token * stats->n_heads + head) * N_STATS;
}

static void read_tile(const Hook *hook, const Tile *tile) {
    const Collector *collector = (const Collector *)hook;
    const Stats *stats = collector->stats;
    if (!indices_contain(stats->heads, tile->head, stats->n_heads))
        return;
    const Sequence *sequence = &stats->batch->layout.sequences[tile->sequence];
    for (size_t i = 0; i < tile->queries.count; i++) {
        size_t query = tile->queries.first + i;
        const float *weights = view_row(tile->values, i);
        float *out = stats_of(stats, sequence->first + query, tile->head);
        measure_with_memory(stats, tile, sequence->n_leading, query, weights, out);
        if (collector->is_edited && has_negative(weights, tile->keys.count))
            out[ENTROPY] = NO_SUCH_KEY;
    }
}

static float mean_of(const Stats *stats, const Sequence *sequence, size_t head, size_t stat) {
    double sum = 0, count = 0;
    for (size_t token = sequence->first; token < sequence->first + sequence->length; token++) {
        float value = stats_of(stats, token, head)[stat];
        /* Every query has an entropy to give, so one that is missing makes the mean null. */
        if (batch_is_real(stats->batch, token) && (value != NO_SUCH_KEY || stat == ENTROPY)) {
            sum += value;
            count++;
        }
    }
    return count > 0 ? (float)(sum / count) : NO_SUCH_KEY;
}

static void finish_layer(const Hook *hook, Run *run, View x, const Layout *layout) {
    (void)run, (void)x;
    const Collector *collector = (const Collector *)hook;
    const Stats *stats = collector->stats;
    size_t n_chosen = indices_count(stats->heads, stats->n_heads);
    for (size_t stat = 0; stat < N_STATS; stat++) {
        float *out = stats->results[stat]->data;
        out += collector->slot * layout->n_sequences * n_chosen;
        for (size_t b = 0; b < layout->n_sequences; b++)
            for (size_t h = 0; h < n_chosen; h++)
                *out++ = mean_of(stats, &layout->sequences[b],
                                 indices_at(stats->heads, h, stats->n_heads), stat);
    }
}

void head_stats_attach(Run *run, const Arch *arch, const Batch *batch, const Selection *select,
                       Hooks *hooks, Results *results) {
    Stats *stats = arena_copy(&run->kept, &(Stats){batch, select->heads, arch_n_heads(arch, 0)},
                              sizeof *stats);
    if (!stats)
        return;
    stats->earlier_copy = link_copies(run, batch, arch->vocab_size);
    stats->by_query = op_result(run, batch->layout.n_tokens, stats->n_heads * N_STATS).data;
    size_t n_slots = indices_count(select->layers, arch->n_layers[0]);
    Shape shape =
        SHAPE(n_slots, batch->layout.n_sequences, indices_count(select->heads, stats->n_heads));
    for (size_t stat = 0; stat < N_STATS; stat++)
        stats->results[stat] = results_add(
            run, results,
            (Result){
                .group = "head_stats", .name = NAMES[stat], .shape = shape, .has_nulls = true});
    for (size_t slot = 0; slot < n_slots; slot++) {
        Site site = {0, indices_at(select->layers, slot, arch->n_layers[0]), POINT_PATTERN};
        Hook hook = {.read = finish_layer, .read_tile = read_tile};
        Collector collector = {hook, stats, slot, hook_edits(hooks_at(hooks, site))};
        hooks_add(run, hooks, arch, site, arena_copy(&run->kept, &collector, sizeof collector));
    }
}
