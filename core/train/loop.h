/*
 * The training loop: step, report, and now and then validate and save, until the steps or the
 * minutes are used up.
 *
 * All that depends on the clock or on a signal is here, and all that decides the weights is in
 * trainer.h. That is why a run can stop anywhere and resume to the same bits.
 */
#pragma once

#include "core/train/state.h"

typedef struct {
    const History *history;
    double done;         /* the share of the steps or of the time, whichever is more */
    double seconds_left; /* an estimate */
    double step_seconds; /* the mean of recent steps */
} LoopProgress;

typedef struct {
    const char *folder;
    Trainer *trainer;
    StateMetadata metadata; /* its seconds are those of earlier commands, until the loop starts */
    double started;         /* when this command did, on clock_now() */

    /* Called after each step. Returning false stops the run, at a checkpoint. */
    bool (*report)(void *context, const LoopProgress *progress);
    void *context;

    bool has_checkpoint; /* whether the loop has written one, and of which step */
    size_t checkpoint_step;
} Loop;

/* Before loop_run: the learning rate of its first step, or 0 if it will take none. */
double loop_next_rate(const Loop *loop);

/*
 * Trains, and writes the model that it selects. Every checkpoint leaves the folder servable.
 * If `report` stops it, it fails with ERROR_CANCELLED.
 */
bool loop_run(Run *run, Loop *loop, Selection *selection);
