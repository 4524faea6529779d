/*
 * The loss of a batch under teacher forcing, and its gradient. The model runs as it does when it is
 * served, with a tape recording. Only the logits, (tokens, V), are too large to keep, so they are
 * made and differentiated a few rows at a time.
 */
#pragma once

#include "core/train/trainable.h"

/* The decoder reads the start token and all of `target` but its last, and predicts `target`. */
typedef struct {
    Ids source; /* empty for a decoder-only model; otherwise neither is */
    Ids target;
} Example;

/* Examples are packed, not padded. A pad id among them is hidden and left out all the same. */
typedef struct {
    const Example *examples;
    size_t n_examples;
    double label_smoothing, dropout;
    uint64_t seed; /* decides what is dropped: give each step its own */
} Objective;

typedef struct {
    double loss;          /* mean cross-entropy against the smoothed labels */
    double cross_entropy; /* the same without smoothing: the log of the perplexity */
    size_t n_labels;
    size_t n_correct; /* counted by objective_score alone */
} Score;

/* Computes no gradient. */
Score objective_score(Run *run, const Model *model, const Objective *objective);

/* Also adds the gradient of `loss` to trainable->gradients. */
Score objective_differentiate(Run *run, const Trainable *trainable, const Objective *objective);
