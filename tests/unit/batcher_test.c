#include "core/ops/batcher.h"

#include <pthread.h>
#include <sched.h>

#include "core/ops/lockstep.h"
#include "tests/support/test.h"

enum { WIDTH = 40, N_PRODUCTS = 5, N_CALLERS = 4 };

typedef struct {
    Run run;
    pthread_t thread;
    size_t n_rows;
    float input;
    bool fails, is_endless;
    size_t n_shared; /* of its products */
    View result;
} Caller;

static Run owner;
static Linear linear;
static atomic_bool may_end;

/* Each product adds 1. */
static void make_weights(void) {
    run_start(&owner, NULL);
    View weight = op_result(&owner, WIDTH, WIDTH), bias = op_result(&owner, 1, WIDTH);
    view_fill(weight, 0);
    view_fill(bias, 1);
    for (size_t i = 0; i < WIDTH; i++)
        view_row(weight, i)[i] = 1;
    linear = linear_from(&owner, weight, bias.data);
}

static void pass(void *context) {
    Caller *caller = context;
    Run *run = &caller->run;
    View x = op_result(run, caller->n_rows, WIDTH);
    view_fill(x, caller->input);
    for (size_t i = 0; i < N_PRODUCTS; i++) {
        if (i == 2 && caller->fails)
            error_no_memory(&run->error);
        while (i == 2 && caller->is_endless && !may_end && run_continue(run))
            continue;
        caller->n_shared += lockstep_multiply(run, &linear, x).data != NULL;
        x = op_linear(run, &linear, x);
    }
    caller->result = x;
}

static void *call(void *context) {
    Caller *caller = context;
    batcher_run(&caller->run, BATCHER_MOST_ROWS / 2, pass, caller);
    return NULL;
}

static void do_nothing(void *context) {
    (void)context;
}

/* Holds the model until the others, who then fill a batch, have started theirs. */
static void start_callers(void *context) {
    Caller *callers = context;
    for (size_t i = 0; i < N_CALLERS; i++)
        ck_assert_int_eq(pthread_create(&callers[i].thread, NULL, call, &callers[i]), 0);
    while (batcher_counts(owner.batcher).n_batches < 2)
        sched_yield();
}

static void run_together(Caller *callers, double pass_seconds, Budget *budget) {
    make_weights();
    owner.batcher = batcher_create(pass_seconds, &owner.error);
    for (size_t i = 0; i < N_CALLERS; i++) {
        run_start(&callers[i].run, NULL);
        callers[i].run.options.budget = budget; /* which only the batch then draws on */
        callers[i].run.batcher = owner.batcher;
        callers[i].n_rows = i + 1;
        callers[i].input = 10 * (float)i;
    }
    batcher_run(&owner, 1, start_callers, callers);
}

static void expect_result(Caller *caller) {
    pthread_join(caller->thread, NULL);
    ck_assert(run_ok(&caller->run) == !caller->fails);
    for (size_t i = 0; !caller->fails && i < caller->n_rows * WIDTH; i++)
        EXPECT_NEAR(caller->result.data[i], caller->input + N_PRODUCTS, 0);
    run_finish(&caller->run);
}

TEST(passes_that_wait_together_share_every_product_past_one_that_fails) {
    Caller callers[N_CALLERS] = {[1].fails = true};
    run_together(callers, 1000, NULL);
    for (size_t i = 0; i < N_CALLERS; i++) {
        expect_result(&callers[i]);
        ck_assert_uint_eq(callers[i].n_shared, callers[i].fails ? 2 : N_PRODUCTS);
    }
    BatchCounts counts = batcher_counts(owner.batcher);
    ck_assert(counts.n_batches == 2 && counts.n_passes == N_CALLERS + 1);
}

TEST(with_no_memory_to_stack_rows_each_multiplies_its_own) {
    Caller callers[N_CALLERS] = {0};
    run_together(callers, 1000, &(Budget){.limit = 1, .is_shared = true});
    for (size_t i = 0; i < N_CALLERS; i++) {
        expect_result(&callers[i]);
        ck_assert_uint_eq(callers[i].n_shared, 0);
    }
}

TEST(a_pass_with_much_work_of_its_own_is_left_behind) {
    Caller callers[N_CALLERS] = {[0].is_endless = true};
    run_together(callers, 0.1, NULL);
    for (size_t i = 1; i < N_CALLERS; i++)
        expect_result(&callers[i]);
    may_end = true;
    expect_result(&callers[0]);
}

static bool has_left(void *context) {
    (void)context;
    return true;
}

TEST(a_departed_client_is_noticed_at_every_pass) {
    run_start(&owner, &(RunOptions){.is_abandoned = has_left});
    owner.batcher = batcher_create(1, &owner.error);
    batcher_run(&owner, 1, do_nothing, NULL);
    ck_assert_int_eq(owner.error.kind, ERROR_CANCELLED);
}
