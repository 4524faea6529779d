#include <pthread.h>

#include "core/base/run.h"
#include "tests/support/test.h"

enum { WIDTH = 3, N_CALLERS = 6, N_TASKS = 40, N_ROUNDS = 200 };

typedef struct {
    int runs[N_TASKS];
    atomic_bool is_in_use[WIDTH];
    atomic_bool is_shared;
} Tally;

static void count(void *context, size_t task, size_t worker) {
    Tally *tally = context;
    if (atomic_exchange(&tally->is_in_use[worker], true))
        tally->is_shared = true;
    tally->runs[task]++;
    tally->is_in_use[worker] = false;
}

static Pool *pool;
static atomic_int n_seated, most_seated;

static void *call_often(void *context) {
    for (int round = 0; round < N_ROUNDS; round++) {
        bool sits = round % 2;
        if (sits) {
            pool_take_seat(pool);
            int now = ++n_seated;
            if (now > WIDTH)
                most_seated = now;
        }
        pool_for(pool, N_TASKS, count, context);
        if (sits) {
            n_seated--;
            pool_leave_seat(pool);
        }
    }
    return NULL;
}

TEST(many_callers_get_each_task_run_once_and_never_more_seats_than_there_are) {
    static Tally tallies[N_CALLERS];
    pthread_t callers[N_CALLERS];
    pool = pool_create(WIDTH, &(Error){0});
    for (size_t i = 0; i < N_CALLERS; i++)
        ck_assert_int_eq(pthread_create(&callers[i], NULL, call_often, &tallies[i]), 0);
    for (size_t i = 0; i < N_CALLERS; i++) {
        pthread_join(callers[i], NULL);
        ck_assert(!tallies[i].is_shared);
        for (size_t task = 0; task < N_TASKS; task++)
            EXPECT(tallies[i].runs[task] == N_ROUNDS, "task %zu ran %d times", task,
                   tallies[i].runs[task]);
    }
    ck_assert_int_eq(most_seated, 0);
    pool_free(pool);
}

static bool has_left(void *context) {
    (void)context;
    return true;
}

TEST(a_run_ends_once_its_client_has_left) {
    Run run;
    run_start(&run, &(RunOptions){.is_abandoned = has_left});
    while (run_continue(&run))
        ;
    ck_assert_int_eq(run.error.kind, ERROR_CANCELLED);
    run_finish(&run);
}
