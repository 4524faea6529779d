/* Reading a row of logits or weights: its largest values, and the loss of a label. */
#pragma once

#include <stdint.h>

#include "core/base/run.h"

/* The k <= n largest values, best first, and where they stand. Of equals, the earlier wins. */
void rank_top_k(const float *values, size_t n, size_t k, float *best, int32_t *indices);

/* The same on a run's own thread, where n may be millions; false if the run has ended. It may be
 * NULL. */
bool rank_top_k_in_turns(Run *run, const float *values, size_t n, size_t k, float *best,
                         int32_t *indices);

/* In multiply-adds, for op_parallel: what each of the k costs. */
enum { RANK_COST = 4000 };

typedef struct {
    float log_probability; /* of the label */
    double loss;           /* cross-entropy against the smoothed label */
} LabelScore;

/* As torch.nn.functional.cross_entropy: `smoothing` is spread over all n classes. */
LabelScore rank_score_label(const float *logits, size_t n, size_t label, double smoothing);
