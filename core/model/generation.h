/*
 * What a checkpoint says about generating, to which a request may add. Each member means what it
 * does in transformers, or where that lacks it, in OpenAI's API.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    const int32_t *items;
    size_t count;
} Ids;

/* When a beam search ends, once as many beams have finished as it is wide. */
typedef enum {
    EARLY_STOP_IF_UNLIKELY, /* no running beam is better at its present length */
    EARLY_STOP_AT_ONCE,
    EARLY_STOP_NEVER, /* no running beam could be better at any length */
} EarlyStop;

typedef struct {
    int32_t id;
    float bias;
} LogitBias;

#define LEAST_REPETITION_PENALTY 1e-3
#define MOST_REPETITION_PENALTY 1e3

/* Every id is within the vocabulary. A zeroed member has no effect. */
typedef struct {
    Ids start; /* none or one */
    Ids ends;
    Ids forced_first, forced_last;
    Ids suppressed, suppressed_first;
    const Ids *bad_words; /* the last token of each may not follow the others */
    size_t n_bad_words;
    size_t min_length; /* the prompt or the start token included */
    size_t min_new_tokens;
    size_t no_repeat_ngram_size;
    float repetition_penalty;
    float presence_penalty, frequency_penalty; /* only a request sets these two, and the biases */
    const LogitBias *biases;
    size_t n_biases;
    bool renormalizes; /* after all these rules */
    EarlyStop early_stop;
    double min_p; /* when sampling */

    /* Why the model may not generate, or may not sample: a setting that we cannot follow. */
    const char *obstacle, *sampling_obstacle;
} GenerationSettings;

static inline bool ids_contain(Ids ids, int32_t id) {
    for (size_t i = 0; i < ids.count; i++)
        if (ids.items[i] == id)
            return true;
    return false;
}
