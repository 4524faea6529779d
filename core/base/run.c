#include "core/base/run.h"

#include <stdint.h>

#include "core/base/clock.h"
#include "core/base/fiber.h"

/* Work this short is over before a seat could be handed to it, so it takes none. */
#define UNSEATED_SECONDS 0.5e-3

void run_start(Run *run, const RunOptions *options) {
    *run = (Run){.options = options ? *options : (RunOptions){0}};
    if (run->options.started == 0)
        run->options.started = clock_now();
    run->budget.limit = run->options.max_memory ? run->options.max_memory : SIZE_MAX;
    run->budget.parent = run->options.budget;
    run->kept = run->scratch = (Arena){.budget = &run->budget, .error = &run->error};
}

void run_finish(Run *run) {
    run_pause(run);
    arena_free(&run->scratch);
    arena_free(&run->kept);
    budget_return(run->budget.parent, run->budget.used); /* what was charged beside the arenas */
    run->budget.used = 0;
}

void run_pause(Run *run) {
    if (run->has_seat)
        pool_leave_seat(run->options.pool);
    run->has_seat = false;
    run->turn_ends = 0;
}

static bool is_in_time(Run *run, double now) {
    const RunOptions *options = &run->options;
    if (options->timeout > 0 && now > options->started + options->timeout)
        return error_set(&run->error, ERROR_DEADLINE, "deadline_exceeded", NULL,
                         "The request was not done within %g s (--timeout). Send fewer or shorter "
                         "rows.",
                         options->timeout);
    return true;
}

/* Asking costs a call of the system. */
static bool has_client(Run *run) {
    const RunOptions *options = &run->options;
    if (options->is_abandoned && options->is_abandoned(options->context))
        return error_set(&run->error, ERROR_CANCELLED, "client_gone", NULL,
                         "The client closed the connection before the reply was ready.");
    return true;
}

bool run_check(Run *run) {
    return run_ok(run) && is_in_time(run, clock_now()) && has_client(run);
}

bool run_continue(Run *run) {
    if (!run_ok(run))
        return false;
    double now = clock_now();
    if (now < run->turn_ends)
        return true;
    if (run->fiber) /* others are waiting for it: it drops out, and goes on from here alone */
        fiber_yield(run->fiber, NULL);
    if (run->turn_ends == 0) {
        run->turn_ends = now + UNSEATED_SECONDS;
    } else {
        run_pause(run);
        pool_take_seat(run->options.pool);
        run->has_seat = true;
        now = clock_now();
        run->turn_ends = now + RUN_TURN_SECONDS;
    }
    return is_in_time(run, now) && (!run->has_seat || has_client(run));
}

bool run_expect_memory(Run *run, size_t n_bytes) {
    if (!run_ok(run) || !budget_take(&run->budget, n_bytes, &run->error))
        return false;
    budget_return(&run->budget, n_bytes);
    return true;
}
