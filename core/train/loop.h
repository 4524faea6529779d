/* Training from step to step until a limit: when to validate, when to save, and what to write. */
#pragma once

#include "core/train/state.h"

typedef struct {
    const History *history;
    double done;         /* the share of the steps or of the time, whichever is more */
    double seconds_left; /* an estimate */
    double step_seconds; /* the mean of recent steps */
} Standing;

typedef struct {
    const char *folder;
    Trainer *trainer;
    Provenance provenance; /* its seconds are those of earlier commands, until the loop starts */
    double started;        /* when this command did, on clock_now() */

    /* Called after each step. Returning false stops the run, at a checkpoint. */
    bool (*report)(void *context, const Standing *standing);
    void *context;

    bool has_checkpoint; /* whether the loop has written one, and of which step */
    size_t checkpoint_step;
} Loop;

/*
 * Trains, and writes the model that the verdict chose. Every checkpoint leaves the folder servable.
 * If `report` stops it, it fails with ERROR_CANCELLED.
 */
bool loop_run(Run *run, Loop *loop, Verdict *verdict);
