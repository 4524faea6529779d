/*
 * A semaphore with a bounded queue, first in, first out: a request computes only while it has one
 * of --max-concurrent permits.
 *
 * Each waiter has its own condition and is handed the permit directly, so that none is overtaken,
 * and it leaves the queue at its deadline or when its client does.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct GateWaiter GateWaiter;

typedef struct {
    size_t n_active, n_waiting;
} GateLoad;

typedef struct {
    size_t n_permits, max_waiting;
    pthread_mutex_t lock; /* guards the rest */
    GateLoad load;
    GateWaiter *first;
} Gate;

#define GATE(permits, waiting) \
    ((Gate){.n_permits = (permits), .max_waiting = (waiting), .lock = PTHREAD_MUTEX_INITIALIZER})

typedef struct {
    double deadline;                     /* on clock_now(); may be INFINITY */
    bool (*is_abandoned)(void *context); /* asked now and then while waiting */
    void *context;
    bool is_returning; /* it has had a permit before, so a full queue does not turn it away */
} GateTicket;

typedef enum { GATE_ADMITTED, GATE_FULL, GATE_TIMED_OUT, GATE_ABANDONED } GateResult;

/* Waits for a permit. Only GATE_ADMITTED is to be followed by gate_leave. */
GateResult gate_enter(Gate *gate, const GateTicket *ticket);

/* Takes a permit at once, even past the limit: nobody else gets one until that is made good. */
void gate_overdraw(Gate *gate);

void gate_leave(Gate *gate);

GateLoad gate_load(Gate *gate);
