#include <sched.h>
#include <stdatomic.h>

#include "core/base/clock.h"
#include "server/admission/gate.h"
#include "tests/support/test.h"

typedef struct {
    Gate *gate;
    pthread_t thread;
    size_t turn;
    GateResult result;
    bool is_returning;
    atomic_bool has_left;
} Visitor;

static atomic_size_t n_admitted;

static bool has_left(void *visitor) {
    return visitor && ((Visitor *)visitor)->has_left;
}

static const GateTicket PATIENT = {INFINITY, has_left};

static void *visit(void *argument) {
    Visitor *visitor = argument;
    GateTicket ticket = {INFINITY, has_left, visitor, visitor->is_returning};
    if ((visitor->result = gate_enter(visitor->gate, &ticket)) == GATE_ADMITTED) {
        visitor->turn = ++n_admitted;
        gate_leave(visitor->gate);
    }
    return NULL;
}

static void join_queue(Visitor *visitor, Gate *gate) {
    size_t n_before = gate_load(gate).n_waiting;
    visitor->gate = gate;
    ck_assert_int_eq(pthread_create(&visitor->thread, NULL, visit, visitor), 0);
    while (gate_load(gate).n_waiting == n_before)
        sched_yield();
}

static void expect_load(Gate *gate, size_t n_active, size_t n_waiting) {
    ck_assert_uint_eq(gate_load(gate).n_active, n_active);
    ck_assert_uint_eq(gate_load(gate).n_waiting, n_waiting);
}

TEST(places_go_in_order_of_arrival_past_one_who_left) {
    Gate gate = GATE(1, 4);
    Visitor visitors[5] = {[4].is_returning = true};
    n_admitted = 0;
    ck_assert_int_eq(gate_enter(&gate, &PATIENT), GATE_ADMITTED);
    for (size_t i = 0; i < COUNT_OF(visitors); i++)
        join_queue(&visitors[i], &gate);
    ck_assert_int_eq(gate_enter(&gate, &PATIENT), GATE_FULL);

    visitors[1].has_left = true;
    pthread_join(visitors[1].thread, NULL);
    ck_assert_int_eq(visitors[1].result, GATE_ABANDONED);
    expect_load(&gate, 1, 4);

    gate_leave(&gate);
    for (size_t i = 0, turn = 1; i < COUNT_OF(visitors); i++) {
        if (i == 1)
            continue;
        pthread_join(visitors[i].thread, NULL);
        ck_assert_uint_eq(visitors[i].turn, turn++);
    }
    expect_load(&gate, 0, 0);
}

TEST(waiting_ends_at_the_deadline) {
    Gate gate = GATE(1, 1);
    ck_assert_int_eq(gate_enter(&gate, &PATIENT), GATE_ADMITTED);
    ck_assert_int_eq(gate_enter(&gate, &(GateTicket){clock_now() + 0.01, has_left}),
                     GATE_TIMED_OUT);
    expect_load(&gate, 1, 0);
}

TEST(an_overdraft_is_made_good_before_anyone_is_admitted) {
    Gate gate = GATE(1, 1);
    Visitor visitor = {0};
    ck_assert_int_eq(gate_enter(&gate, &PATIENT), GATE_ADMITTED);
    join_queue(&visitor, &gate);
    gate_overdraw(&gate);
    expect_load(&gate, 2, 1);
    gate_leave(&gate);
    expect_load(&gate, 1, 1);
    gate_leave(&gate);
    pthread_join(visitor.thread, NULL);
    ck_assert_int_eq(visitor.result, GATE_ADMITTED);
    expect_load(&gate, 0, 0);
}
