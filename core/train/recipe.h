/*
 * The hyperparameters of a run. Flags write straight into a Recipe, defaults.h fills in what they
 * leave open, and a checkpoint stores the result, so that resuming never depends on a default.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A count, or a real number, that is left open. */
#define RECIPE_AUTO SIZE_MAX
#define RECIPE_AUTO_REAL (-1.0)

/* server/cli/flags.c describes each field. */
typedef struct {
    size_t steps;   /* either limit may stay open, */
    double minutes; /* and then does not apply */
    size_t seed;

    size_t vocab_size, min_count;
    bool splits_digits, separates_vocabularies;

    size_t row_tokens, batch_tokens;
    bool joins_lines;
    double hold_out;

    double learning_rate, cooldown;
    size_t warmup;
    double label_smoothing, dropout;
    double beta1, beta2, epsilon, weight_decay, clip_norm;

    size_t validate_every, checkpoint_every, n_averaged;
} Recipe;

/* The fixed values are the paper's, but for the clipping. */
#define RECIPE_DEFAULT                                                                             \
    {                                                                                              \
        .steps = RECIPE_AUTO, .minutes = RECIPE_AUTO_REAL, .seed = RECIPE_AUTO,                    \
        .vocab_size = RECIPE_AUTO, .min_count = RECIPE_AUTO, .row_tokens = RECIPE_AUTO,            \
        .batch_tokens = RECIPE_AUTO, .hold_out = RECIPE_AUTO_REAL,                                 \
        .learning_rate = RECIPE_AUTO_REAL, .warmup = RECIPE_AUTO, .label_smoothing = 0.1,          \
        .dropout = RECIPE_AUTO_REAL, .beta1 = 0.9, .beta2 = 0.98, .epsilon = 1e-9, .clip_norm = 1, \
        .validate_every = RECIPE_AUTO, .checkpoint_every = RECIPE_AUTO, .n_averaged = 5,           \
    }
