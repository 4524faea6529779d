/* Time, for deadlines and durations. */
#pragma once

#include <pthread.h>
#include <time.h>

/* Seconds on a clock that never steps back. Only differences mean anything. */
static inline double clock_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* pthread_cond_wait, for no longer than `until` on that clock. */
static inline void clock_wait(pthread_cond_t *condition, pthread_mutex_t *lock, double until) {
    struct timespec when = {(time_t)until, (long)((until - (double)(time_t)until) * 1e9)};
    pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &when);
}
