/*
 * The one number of each row that every causal question is about: a logit, the difference of two,
 * or a log-probability.
 */
#pragma once

#include "core/tasks/forward.h"

/* Which number. It has been checked. Each list is empty, or has one item, or one for each row. */
struct Scoring {
    /*
     * In the last stack. Without any, a row's last; of a span head, the best for its id. A
     * classifier of rows has its own.
     */
    Indices positions;
    Indices ids;    /* without any, the best at that position; of a span head, the start */
    Indices versus; /* whose logits are subtracted */
    bool is_logprob;
};

/* The same for one row. */
struct Aim {
    size_t position;
    int32_t id, versus; /* `versus` may be NO_ID */
};

/* A row's item of one of those lists. */
static inline int64_t scoring_item(Indices list, size_t row, int64_t otherwise) {
    return list.count ? list.items[list.count > 1 ? row : 0] : otherwise;
}

/* Each row's aim, as far as it is known before the pass, in run->kept. */
Aim *score_aim(Run *run, const Forward *forward);

/* Chooses what was left to the model, given the last stack's output. */
void score_complete_aims(Run *run, const Forward *forward, View output, Aim *aims);

/* Sequences that stand for the request's rows, and what the last stack made of them. */
typedef struct {
    const Batch *batch;
    View output;
    const float *seeds; /* for each sequence, the gradient of its score; NULL: 1 */
} Scored;

/*
 * Writes each sequence's score, computing only the logits that it needs. `aims` goes by row. Under
 * a tape, this also takes the backward pass as far as `output`.
 */
void score_read(Run *run, const Forward *forward, const Aim *aims, Scored scored, float *scores);
