/*
 * The loss that training differentiates. Softmax and cross-entropy are one operation, since
 * together their derivative is just the probabilities less the label.
 */
#pragma once

#include "core/ops/op.h"
#include "core/ops/rank.h"

/*
 * Each row's cross-entropy against its smoothed label, (rows, 1), with the details in `scores`. A
 * row whose label is negative gets zeros.
 */
View op_cross_entropy(Run *run, View logits, const int32_t *labels, double smoothing,
                      LabelScore *scores);
