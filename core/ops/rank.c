#include "core/ops/rank.h"

#include <stdbool.h>

#include "core/kernels/kernels.h"

static bool is_worse(const float *values, int32_t a, int32_t b) {
    return values[a] < values[b] || (values[a] == values[b] && a > b);
}

/* Restores a heap of indices that keeps the worst on top, from `at` down. */
static void sift_down(const float *values, int32_t *heap, size_t size, size_t at) {
    int32_t moving = heap[at];
    for (size_t child; (child = 2 * at + 1) < size; at = child) {
        if (child + 1 < size && is_worse(values, heap[child + 1], heap[child]))
            child++;
        if (!is_worse(values, heap[child], moving))
            break;
        heap[at] = heap[child];
    }
    heap[at] = moving;
}

static bool goes_on(Run *run, size_t i) {
    return !run || run_continue_at(run, i);
}

/* A heap of the best so far, which is then emptied from its worst. */
bool rank_top_k_in_turns(Run *run, const float *values, size_t n, size_t k, float *best,
                         int32_t *indices) {
    for (size_t i = 0; i < k; i++)
        indices[i] = (int32_t)i;
    for (size_t i = k / 2; i-- > 0 && goes_on(run, i);)
        sift_down(values, indices, k, i);
    for (size_t i = k, n_taken = 0; k > 0 && i < n; i++) {
        if (values[i] > values[indices[0]]) {
            if (!goes_on(run, n_taken++))
                break;
            indices[0] = (int32_t)i;
            sift_down(values, indices, k, 0);
        }
    }
    for (size_t size = k; size-- > 0 && goes_on(run, size);) {
        int32_t worst = indices[0];
        indices[0] = indices[size];
        sift_down(values, indices, size, 0);
        indices[size] = worst;
        best[size] = values[worst];
    }
    return !run || run_ok(run);
}

void rank_top_k(const float *values, size_t n, size_t k, float *best, int32_t *indices) {
    rank_top_k_in_turns(NULL, values, n, k, best, indices);
}

LabelScore rank_score_label(const float *logits, size_t n, size_t label, double smoothing) {
    double total = kernels.log_sum_exp(logits, n), sum = smoothing > 0 ? kernels.sum(logits, n) : 0;
    double expected_logit = (1 - smoothing) * logits[label] + smoothing * sum / (double)n;
    return (LabelScore){(float)(logits[label] - total), total - expected_logit};
}
