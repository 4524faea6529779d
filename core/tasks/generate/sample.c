#include "core/tasks/generate/sample.h"

#include <float.h>
#include <math.h>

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
    rank_top_k(weights, n, k, best, ids);
    double goal = sampling.top_p * (sampling.top_k ? sum_of(best, k) : sum_of(weights, n));
    while (k < n_most && count_to_reach(best, k, goal) > k) {
        k = size_min(k * RANKED_GROWTH, n_most);
        rank_top_k(weights, n, k, best, ids);
    }
    return ids[draw(random, best, size_min(count_to_reach(best, k, goal), k))];
}

int32_t sample_token(Run *run, Sampling sampling, Random *random, float *scores, size_t n) {
    float top;
    int32_t best;
    rank_top_k(scores, n, 1, &top, &best);
    if (top == -INFINITY)
        return -1;
    if (sampling.temperature == 0)
        return best;
    /* With the best at 0, no temperature is small enough to overflow it. */
    float factor = (float)fmin(1 / sampling.temperature, FLT_MAX);
    for (size_t i = 0; i < n; i++)
        scores[i] = (scores[i] - top) * factor;
    kernel_softmax(scores, n);
    return sampling.top_k || sampling.top_p < 1 ? draw_among_best(run, sampling, random, scores, n)
                                                : (int32_t)draw(random, scores, n);
}
