/*
 * What one request owns: its memory, its time, and its first error.
 *
 * After an error every allocation and operation does nothing, so code that takes a Run needs no
 * clean-up and checks only before it touches a result itself. A Run points into itself: never copy
 * one. One thread uses it at a time; pool tasks get what they need beforehand.
 */
#pragma once

#include "core/base/arena.h"
#include "core/base/pool.h"

typedef struct {
    Pool *pool;        /* NULL: the calling thread alone, which never waits for a seat */
    Budget *budget;    /* the process's, or NULL */
    size_t max_memory; /* 0: no limit */
    double started;    /* on clock_now(); 0: now */
    double timeout;    /* seconds from `started`; 0: none */
    bool (*is_abandoned)(void *context); /* asked now and then; may be NULL */
    void *context;
} RunOptions;

typedef struct Run {
    Error error;
    Arena kept;    /* lives until run_finish: inputs and results */
    Arena scratch; /* released by marks: intermediate values */
    Budget budget;
    RunOptions options;
    struct Tape *tape; /* while gradients are wanted: see core/ops/tape.h */
    double turn_ends;  /* when to next look up from the work */
    bool has_seat;

    /* What it shares with other runs on its model. Either may be NULL. */
    struct Batcher *batcher;
    struct PrefixCache *prefixes;
    struct Fiber *fiber; /* while it is in step with them: see core/ops/lockstep.h */
} Run;

/* Long enough that hand-offs and cold caches cost little, short enough to go unnoticed. */
#define RUN_TURN_SECONDS 20e-3

/* `options` may be NULL: no limits and no pool. */
void run_start(Run *run, const RunOptions *options);
void run_finish(Run *run);

static inline bool run_ok(const Run *run) {
    return run->error.kind == ERROR_NONE;
}

/*
 * Call between pieces of work of at most some milliseconds. It takes turns with other requests,
 * and turns a missed deadline or a departed client into the error. Returns run_ok.
 */
bool run_continue(Run *run);

/* The same for item `i` of a loop of light work. It looks at the clock only now and then. */
static inline bool run_continue_at(Run *run, size_t i) {
    return i % 1024 == 1023 ? run_continue(run) : run_ok(run);
}

/* Looks for a missed deadline or a departed client now, and takes no turn. Returns run_ok. */
bool run_check(Run *run);

/* Call before waiting for anything but the processor. The next run_continue resumes. */
void run_pause(Run *run);

/* Fails now if `n_bytes` more would not fit the limits later. */
bool run_expect_memory(Run *run, size_t n_bytes);

/* Records that the request is at fault, and yields false: (run, code, param, format, ...). */
#define run_invalid(run, ...) error_invalid(&(run)->error, __VA_ARGS__)
