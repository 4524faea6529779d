#include "server/admission/gate.h"

#include <assert.h>
#include <math.h>

#include "core/base/clock.h"

/* How often a waiter looks whether its client is still there. */
#define LOOK_UP_SECONDS 0.1

struct GateWaiter {
    GateWaiter *next;
    pthread_cond_t called;
    bool has_permit;
};

/* The link that points at `waiter`; with NULL, the end of the queue. */
static GateWaiter **link_to(Gate *gate, const GateWaiter *waiter) {
    GateWaiter **link = &gate->first;
    while (*link != waiter)
        link = &(*link)->next;
    return link;
}

static void dequeue(Gate *gate, GateWaiter *waiter) {
    *link_to(gate, waiter) = waiter->next;
    gate->load.n_waiting--;
}

static GateResult await_call(Gate *gate, GateWaiter *self, const GateTicket *ticket) {
    for (;;) {
        double until = fmin(clock_now() + LOOK_UP_SECONDS, ticket->deadline);
        clock_wait(&self->called, &gate->lock, until);
        if (self->has_permit)
            return GATE_ADMITTED;
        if (clock_now() >= ticket->deadline)
            return GATE_TIMED_OUT;
        if (ticket->is_abandoned(ticket->context))
            return GATE_ABANDONED;
    }
}

static GateResult wait_in_line(Gate *gate, const GateTicket *ticket) {
    GateWaiter self = {.called = PTHREAD_COND_INITIALIZER};
    *link_to(gate, NULL) = &self;
    gate->load.n_waiting++;
    GateResult result = await_call(gate, &self, ticket);
    if (result != GATE_ADMITTED)
        dequeue(gate, &self);
    pthread_cond_destroy(&self.called);
    return result;
}

GateResult gate_enter(Gate *gate, const GateTicket *ticket) {
    GateResult result = GATE_ADMITTED;
    pthread_mutex_lock(&gate->lock);
    if (gate->load.n_active < gate->n_permits)
        gate->load.n_active++;
    else if (gate->load.n_waiting < gate->max_waiting || ticket->is_returning)
        result = wait_in_line(gate, ticket);
    else
        result = GATE_FULL;
    pthread_mutex_unlock(&gate->lock);
    return result;
}

void gate_overdraw(Gate *gate) {
    pthread_mutex_lock(&gate->lock);
    gate->load.n_active++;
    pthread_mutex_unlock(&gate->lock);
}

void gate_leave(Gate *gate) {
    pthread_mutex_lock(&gate->lock);
    assert(gate->load.n_active > 0);
    GateWaiter *heir = gate->load.n_active <= gate->n_permits ? gate->first : NULL;
    if (heir) { /* the permit changes hands without ever being free, so no newcomer can cut in */
        dequeue(gate, heir);
        heir->has_permit = true;
        pthread_cond_signal(&heir->called);
    } else {
        gate->load.n_active--;
    }
    pthread_mutex_unlock(&gate->lock);
}

GateLoad gate_load(Gate *gate) {
    pthread_mutex_lock(&gate->lock);
    GateLoad load = gate->load;
    pthread_mutex_unlock(&gate->lock);
    return load;
}
