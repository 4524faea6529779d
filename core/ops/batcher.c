#include "core/ops/batcher.h"

#include <math.h>
#include <stdlib.h>

#include "core/base/clock.h"
#include "core/base/size.h"
#include "core/ops/lockstep.h"

/* A batch of this many rows starts at once, beside any other, so that many cores find work. */
enum { FULL_ROWS = 2 * BATCHER_MOST_ROWS };

/* These are in passes' time. */
#define LINGER 0.125 /* for the next of those that were in the last batch to come back */
#define PATIENCE 16  /* for the batch under way, which may be one pass with much work of its own */
#define OWN_WORK 1   /* that a pass may do in a batch, before it is left to finish by itself */

typedef enum { WAITING, IN_BATCH, RELEASED } Stage;

/* A pass, on the stack of the thread that waits for it. */
typedef struct {
    Lane lane; /* first, so that a lane stands for its member */
    FiberTask *pass;
    void *context;
    Stage stage;
} Member;

typedef struct {
    Lane *lanes[FULL_ROWS];
    size_t n_lanes, n_rows;
} Group;

struct Batcher {
    double pass_seconds;
    pthread_mutex_t lock; /* guards the rest, and each member's stage */
    pthread_cond_t changed;
    Group waiting;
    double first_came, last_change;
    size_t n_under_way;
    size_t n_expected; /* passes that have just ended, less those that have come since */
    Fiber *spare_fibers[FULL_ROWS];
    size_t n_spare_fibers;
    BatchCounts counts;
};

Batcher *batcher_create(double pass_seconds, Error *error) {
    Batcher *batcher = malloc(sizeof *batcher);
    if (!batcher) {
        error_no_memory(error);
        return NULL;
    }
    *batcher = (Batcher){pass_seconds, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    return batcher;
}

void batcher_free(Batcher *batcher) {
    while (batcher && batcher->n_spare_fibers > 0)
        fiber_free(batcher->spare_fibers[--batcher->n_spare_fibers]);
    free(batcher);
}

BatchCounts batcher_counts(Batcher *batcher) {
    pthread_mutex_lock(&batcher->lock);
    BatchCounts counts = batcher->counts;
    pthread_mutex_unlock(&batcher->lock);
    return counts;
}

static Fiber *take_fiber(Batcher *batcher) {
    pthread_mutex_lock(&batcher->lock);
    Fiber *fiber =
        batcher->n_spare_fibers > 0 ? batcher->spare_fibers[--batcher->n_spare_fibers] : NULL;
    pthread_mutex_unlock(&batcher->lock);
    return fiber ? fiber : fiber_create();
}

static void return_fiber(Batcher *batcher, Fiber *fiber) {
    pthread_mutex_lock(&batcher->lock);
    bool is_kept = batcher->n_spare_fibers < FULL_ROWS;
    if (is_kept)
        batcher->spare_fibers[batcher->n_spare_fibers++] = fiber;
    pthread_mutex_unlock(&batcher->lock);
    if (!is_kept)
        fiber_free(fiber);
}

/*
 * When those that wait should start. Generations come back from a batch one by one: if the first
 * did not linger, they would split into two batches that take turns, at half the speed.
 */
static double start_time(const Batcher *batcher) {
    if (batcher->waiting.n_rows >= FULL_ROWS)
        return 0;
    if (batcher->n_under_way > 0)
        return batcher->first_came + PATIENCE * batcher->pass_seconds;
    return batcher->n_expected > 0 ? batcher->last_change + LINGER * batcher->pass_seconds : 0;
}

/* Lets go of the lanes that stand at no product. The batch is over with the last of them. */
static void release_stopped(Batcher *batcher, Group *batch) {
    size_t n_left = 0;
    pthread_mutex_lock(&batcher->lock);
    for (size_t i = 0; i < batch->n_lanes; i++) {
        Lane *lane = batch->lanes[i];
        if (lane->product) {
            batch->lanes[n_left++] = lane;
        } else {
            batcher->n_expected += !fiber_has_task(lane->fiber);
            ((Member *)lane)->stage = RELEASED;
        }
    }
    bool has_changed = n_left < batch->n_lanes;
    batch->n_lanes = n_left;
    batcher->n_under_way -= n_left == 0;
    if (has_changed)
        batcher->last_change = clock_now();
    pthread_mutex_unlock(&batcher->lock);
    if (has_changed)
        pthread_cond_broadcast(&batcher->changed);
}

static void run_batch(Batcher *batcher, Group *batch) {
    Member *first = (Member *)batch->lanes[0];
    if (batch->n_lanes == 1) {
        first->pass(first->context);
        release_stopped(batcher, batch);
        return;
    }
    for (size_t i = 0; i < batch->n_lanes; i++) {
        Member *member = (Member *)batch->lanes[i];
        member->lane.seconds = fmax(OWN_WORK * batcher->pass_seconds, RUN_TURN_SECONDS);
        fiber_assign(member->lane.fiber, member->pass, member->context);
    }
    /* It takes turns on the cores as one request, but has nobody's deadline or limit. */
    const RunOptions *options = &first->lane.run->options;
    Run shared;
    run_start(&shared, &(RunOptions){.pool = options->pool, .budget = options->budget});
    while (batch->n_lanes > 0) {
        lockstep_advance(&shared, batch->lanes, batch->n_lanes);
        release_stopped(batcher, batch);
    }
    run_finish(&shared);
}

static void join(Batcher *batcher, Member *member, size_t n_rows) {
    Group *waiting = &batcher->waiting;
    double now = clock_now();
    if (waiting->n_lanes == 0)
        batcher->first_came = now;
    if (batcher->n_expected > 0) {
        batcher->n_expected--;
        batcher->last_change = now;
    }
    waiting->lanes[waiting->n_lanes++] = &member->lane;
    waiting->n_rows += size_max(n_rows, 1);
}

/* Returns true if the caller is to start the batch, and false once another has run its pass. */
static bool await_start(Batcher *batcher, const Member *member) {
    while (member->stage != RELEASED) {
        double start = start_time(batcher);
        if (member->stage == WAITING && clock_now() >= start)
            return true;
        if (member->stage == WAITING && batcher->waiting.lanes[0] == &member->lane)
            clock_wait(&batcher->changed, &batcher->lock, start); /* one alarm is enough */
        else
            pthread_cond_wait(&batcher->changed, &batcher->lock);
    }
    return false;
}

static Group take_waiting(Batcher *batcher) {
    Group batch = batcher->waiting;
    for (size_t i = 0; i < batch.n_lanes; i++)
        ((Member *)batch.lanes[i])->stage = IN_BATCH;
    batcher->waiting.n_lanes = batcher->waiting.n_rows = batcher->n_expected = 0;
    batcher->n_under_way++;
    batcher->counts.n_passes += batch.n_lanes;
    batcher->counts.n_batches++;
    return batch;
}

void batcher_run(Run *run, size_t n_rows, FiberTask *pass, void *context) {
    Batcher *batcher = run->batcher;
    bool may_join = batcher && n_rows <= BATCHER_MOST_ROWS && !run->tape && !run->fiber;
    Fiber *fiber = may_join && run_check(run) ? take_fiber(batcher) : NULL;
    if (!fiber) {
        pass(context);
        return;
    }
    run_pause(run);
    Member member = {{run, fiber}, pass, context};
    pthread_mutex_lock(&batcher->lock);
    join(batcher, &member, n_rows);
    Group batch = await_start(batcher, &member) ? take_waiting(batcher) : (Group){0};
    pthread_mutex_unlock(&batcher->lock);

    if (batch.n_lanes > 0)
        run_batch(batcher, &batch);
    if (fiber_has_task(fiber)) /* it had used up its time, and the others went on without it */
        fiber_resume(fiber);
    return_fiber(batcher, fiber);
}
