#include "core/tasks/generate/sample.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "core/base/size.h"
#include "core/kernels/kernels.h"
#include "core/ops/rank.h"

/* Nearly always enough for top_p, so the vocabulary is rarely sorted. */
enum { FIRST_RANKED = 64, RANKED_GROWTH = 16 };

static double sum_of(const float *weights, size_t n) {
    double sum = 0;
    for (size_t i = 0; i < n; i++)
        sum += weights[i];
    return sum;
}

/* An index, each as likely as its share of the weights. One of weight 0 is never drawn. */
static size_t draw(Random *random, const float *weights, size_t n) {
    double left = sum_of(weights, n) * random_bits(random) * 0x1p-32;
    size_t drawn = 0;
    for (size_t i = 0; i < n && left >= 0; i++) {
        drawn = weights[i] > 0 ? i : drawn;
        left -= weights[i];
    }
    return drawn;
}

/* The same among those that are at least `least`. It zeroes the others. */
static size_t draw_above(Random *random, float *weights, size_t n, double least) {
    for (size_t i = 0; least > 0 && i < n; i++)
        weights[i] = weights[i] < least ? 0 : weights[i];
    return draw(random, weights, n);
}

/* How many of the weights, from the first, it takes to reach `goal`; n + 1 if all fall short. */
static size_t count_to_reach(const float *weights, size_t n, double goal) {
    double sum = 0;
    for (size_t i = 0; i < n; i++)
        if ((sum += weights[i]) >= goal)
            return i + 1;
    return n + 1;
}

static int32_t draw_among_best(Run *run, Sampling sampling, Random *random, const float *weights,
                               size_t n) {
    size_t n_most = sampling.top_k ? size_min(sampling.top_k, n) : n;
    float *best = arena_alloc(&run->scratch, n_most, sizeof *best);
    int32_t *ids = arena_alloc(&run->scratch, n_most, sizeof *ids);
    if (!ids)
        return -1;
    size_t k = sampling.top_k ? n_most : size_min(FIRST_RANKED, n);
    if (!rank_top_k_in_turns(run, weights, n, k, best, ids))
        return -1;
    double goal = sampling.top_p * (sampling.top_k ? sum_of(best, k) : sum_of(weights, n));
    while (k < n_most && count_to_reach(best, k, goal) > k) {
        k = size_min(k * RANKED_GROWTH, n_most);
        if (!rank_top_k_in_turns(run, weights, n, k, best, ids))
            return -1;
    }
    size_t n_kept = size_min(count_to_reach(best, k, goal), k);
    return ids[draw_above(random, best, n_kept, sampling.min_p * best[0])];
}

int32_t sample_token(Run *run, Sampling sampling, Random *random, float *scores, size_t n) {
    float top;
    int32_t best;
    rank_top_k(scores, n, 1, &top, &best);
    if (top == -INFINITY || !run_continue(run))
        return -1;
    if (sampling.temperature == 0)
        return best;
    /* With the best at 0, no temperature is small enough to overflow it. */
    float factor = (float)fmin(1 / sampling.temperature, FLT_MAX);
    for (size_t i = 0; i < n; i++)
        scores[i] = (scores[i] - top) * factor;
    kernels.softmax(scores, n);
    if (sampling.top_k || sampling.top_p < 1)
        return draw_among_best(run, sampling, random, scores, n);
    return (int32_t)draw_above(random, scores, n, sampling.min_p * scores[best]);
}

static void set_scores(Ids ids, float value, float *scores) {
    for (size_t i = 0; i < ids.count; i++)
        if (ids.items[i] >= 0)
            scores[ids.items[i]] = value;
}

/* All are read before any is written, so that a token that came twice is penalised once. */
static void penalize(Run *run, Ids seen, float penalty, float *scores) {
    float *before = arena_alloc(&run->scratch, seen.count, sizeof *before);
    for (size_t i = 0; before && i < seen.count; i++)
        before[i] = seen.items[i] >= 0 ? scores[seen.items[i]] : 0;
    for (size_t i = 0; before && i < seen.count; i++)
        set_scores((Ids){seen.items + i, 1},
                   before[i] < 0 ? before[i] * penalty : before[i] / penalty, scores);
}

/* OpenAI's two penalties, which count only the new tokens. */
static void penalize_new(Run *run, const GenerationSettings *settings, Ids generated,
                         float *scores) {
    float *before = arena_alloc(&run->scratch, generated.count, sizeof *before);
    if (!before)
        return;
    for (size_t i = 0; i < generated.count; i++)
        before[i] = scores[generated.items[i]];
    for (size_t i = 0; i < generated.count; i++)
        scores[generated.items[i]] = before[i] - settings->presence_penalty;
    for (size_t i = 0; i < generated.count; i++)
        scores[generated.items[i]] -= settings->frequency_penalty;
}

/* Bans a word's last token if the sequence ends with its others. */
static void ban_word(Ids seen, Ids word, float *scores) {
    size_t n = word.count - 1;
    if (word.count <= seen.count &&
        memcmp(seen.items + seen.count - n, word.items, n * sizeof *word.items) == 0)
        set_scores((Ids){word.items + n, 1}, -INFINITY, scores);
}

static void force(Ids ids, float *scores, size_t n_scores) {
    if (ids.count == 0)
        return;
    view_fill(view_of(scores, 1, n_scores), -INFINITY);
    set_scores(ids, 0, scores);
}

void logits_process(Run *run, const GenerationSettings *settings, Prefix prefix, float *scores,
                    size_t n_scores) {
    Ids seen = prefix.ids;
    for (size_t i = 0; i < settings->n_biases; i++)
        scores[settings->biases[i].id] += settings->biases[i].bias;
    if (settings->repetition_penalty != 0)
        penalize(run, seen, settings->repetition_penalty, scores);
    if (settings->presence_penalty != 0 || settings->frequency_penalty != 0)
        penalize_new(run, settings, (Ids){seen.items + seen.count - prefix.n_new, prefix.n_new},
                     scores);
    for (size_t n = settings->no_repeat_ngram_size, i = 0;
         n > 0 && i + n <= seen.count && run_continue_at(run, i); i++)
        ban_word(seen, (Ids){seen.items + i, n}, scores);
    for (size_t i = 0; i < settings->n_bad_words; i++)
        ban_word(seen, settings->bad_words[i], scores);
    if (seen.count < settings->min_length || prefix.n_new < settings->min_new_tokens)
        set_scores(settings->ends, -INFINITY, scores);
    if (seen.count == 1)
        force(settings->forced_first, scores, n_scores);
    if (prefix.is_last)
        force(settings->forced_last, scores, n_scores);
    set_scores(settings->suppressed, -INFINITY, scores);
    bool was_forced = settings->forced_first.count && seen.count - prefix.n_new == 1;
    if (prefix.n_new == (was_forced ? 1 : 0))
        set_scores(settings->suppressed_first, -INFINITY, scores);

    float total = settings->renormalizes ? kernels.log_sum_exp(scores, n_scores) : 0;
    for (size_t i = 0; total != 0 && isfinite(total) && i < n_scores; i++)
        scores[i] -= total;
}

const TokenLogprob *sample_alternatives(Run *run, const float *logits, size_t n, float log_total,
                                        size_t k) {
    if (k == 0)
        return NULL;
    float *best = arena_alloc(&run->scratch, k, sizeof *best);
    int32_t *ids = arena_alloc(&run->scratch, k, sizeof *ids);
    TokenLogprob *alternatives = arena_alloc(&run->kept, k, sizeof *alternatives);
    if (!alternatives || !rank_top_k_in_turns(run, logits, n, k, best, ids))
        return NULL;
    for (size_t i = 0; i < k; i++)
        alternatives[i] = (TokenLogprob){ids[i], best[i] - log_total};
    return alternatives;
}
