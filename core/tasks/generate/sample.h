/*
 * From a row of logits to one token. First the logits processors apply biases, penalties,
 * bans and forced tokens, in transformers' order, since another would choose other tokens. Then the
 * best token is taken, or one is drawn.
 */
#pragma once

#include "core/base/random.h"
#include "core/base/run.h"
#include "core/model/generation.h"

/* A sequence so far: its prompt or start token, then the new tokens. */
typedef struct {
    Ids ids; /* NO_ID where the prompt was embeddings */
    size_t n_new;
    bool is_last; /* the next token is the last that there is room for */
} Prefix;

/* Changes the next token's `scores`, one for each id. A banned one becomes -inf. */
void logits_process(Run *run, const GenerationSettings *settings, Prefix prefix, float *scores,
                    size_t n_scores);

/* They apply in this order. */
typedef struct {
    double temperature; /* 0: the best token, always */
    size_t top_k;       /* 0: all */
    double top_p;       /* keeps the fewest best tokens that hold this share; 1: all */
    double min_p;       /* keeps those with at least this share of the best one's probability */
} Sampling;

/* Overwrites `scores`, which are finite or -inf. Returns -1 if all are -inf, or on failure. */
int32_t sample_token(Run *run, Sampling sampling, Random *random, float *scores, size_t n);

typedef struct {
    int32_t token;
    float logprob;
} TokenLogprob;

/*
 * The k <= n likeliest tokens by the model's own `logits`, best first, in run->kept; NULL for none.
 * `log_total` is that of the logits' exponentials.
 */
const TokenLogprob *sample_alternatives(Run *run, const float *logits, size_t n, float log_total,
                                        size_t k);
