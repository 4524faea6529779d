/*
 * Checks that masks really hide what they should, through the code that serves requests. The idea:
 * change the last token, and under a causal mask no earlier output may change by a single bit.
 */
#pragma once

#include "core/model/model.h"

enum { SELFTEST_TOKENS = 4 };

/* SELFTEST_CHECK_NAMES has each one's name in a reply. */
typedef enum {
    CHECK_ROWS_SUM_TO_ONE,
    CHECK_FUTURE_HIDDEN,
    CHECK_EARLIER_UNCHANGED_CAUSAL,
    CHECK_EARLIER_CHANGED_UNMASKED,
    CHECK_PADDING_IGNORED,
    CHECK_BLIND_QUERY_ZERO,
    CHECK_LOW_SCORES_HIDE_FUTURE,
    CHECK_ONE_QUERY_SEES_ALL,
    CHECK_MEMORY_CONTINUES,               /* only of a model that has one */
    CHECK_EARLIER_UNCHANGED_SAME_BUCKETS, /* under LSH, in place of ..._CAUSAL */
    N_CHECKS,
} SelftestCheck;

extern const char *const SELFTEST_CHECK_NAMES[N_CHECKS];

typedef struct {
    bool passed;
    bool holds[N_CHECKS];
    bool is_skipped[N_CHECKS]; /* the model makes no such claim */
    const float *position_0; /* what position 0 adds, (D), in run->kept; NULL if nothing is added */
    Shape input_shape, output_shape, attention_shape;
    float row_sums[SELFTEST_TOKENS]; /* of the first head, under the causal mask */
    float future_attention;          /* the total weight on later tokens there, in all heads */
} Selftest;

/*
 * Runs tokens 1, 2, 3, 4 through the last stack with and without the causal mask, and again with
 * the last token's vector changed. A model with chunks then reads several, under the causal mask.
 * Returns false only on an error, not on a failed check.
 */
bool selftest_run(Run *run, const Model *model, Selftest *selftest);
