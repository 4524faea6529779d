/* An epoch's batches, by token count. They follow from the seed and the epoch alone. */
#pragma once

#include "core/ops/layout.h"
#include "core/train/corpus.h"

typedef struct {
    Example *examples; /* all of the dataset's, shuffled */
    Span *batches;     /* of `examples` */
    size_t n_batches;
} Epoch;

/*
 * In `arena`. A batch has at most `n_tokens` on its longer side, unless one example has more, and
 * an epoch's batches are of about one size. Nothing is padded, so they need no sorting by length.
 */
Epoch batches_plan(Arena *arena, const Dataset *dataset, size_t n_tokens, uint32_t seed,
                   size_t epoch);
