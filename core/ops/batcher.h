/*
 * Batching across requests: decides which passes through a model go together, and when.
 *
 * A pass that finds the model idle starts at once. Those that come meanwhile wait for it to end,
 * and then go as one batch, in lockstep. A batch is one pass long, so a generation joins and leaves
 * at any step, and whatever it does between steps, such as waiting for its client, delays no other.
 * There is no thread for this: whichever waiting thread finds that it is time runs the batch.
 */
#pragma once

#include "core/base/fiber.h"
#include "core/base/run.h"

/* Past this many rows the arithmetic sets a product's pace, so a pass gains nothing by company. */
enum { BATCHER_MOST_ROWS = 32 };

typedef struct Batcher Batcher;

/* One for each model. How long passes wait is scaled by the time that its weights take to read. */
Batcher *batcher_create(double pass_seconds, Error *error);
void batcher_free(Batcher *batcher); /* accepts NULL */

/*
 * Calls `pass`, which takes `n_rows` tokens through the model with this run, and returns when it
 * has. If the run has a batcher and the rows are few, that may be on a fiber, among others.
 */
void batcher_run(Run *run, size_t n_rows, FiberTask *pass, void *context);

/* So far. Their ratio is the mean size of a batch, in which a lone pass counts as one. */
typedef struct {
    size_t n_passes, n_batches;
} BatchCounts;

BatchCounts batcher_counts(Batcher *batcher);
