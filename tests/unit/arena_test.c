#include "core/base/run.h"
#include "tests/support/test.h"

TEST(pieces_are_aligned_and_do_not_overlap) {
    Run run;
    run_start(&run, NULL);
    unsigned char *pieces[200];
    for (size_t i = 0; i < COUNT_OF(pieces); i++) {
        pieces[i] = arena_alloc(&run.kept, i, 37);
        ck_assert_uint_eq((uintptr_t)pieces[i] % (i * 37 >= 64 ? 64 : 16), 0);
        memset(pieces[i], (int)i, i * 37);
    }
    for (size_t i = 0; i < COUNT_OF(pieces); i++)
        for (size_t j = 0; j < i * 37; j++)
            EXPECT(pieces[i][j] == i, "piece %zu was overwritten", i);
    run_finish(&run);
}

TEST(released_memory_is_used_again) {
    Run run;
    run_start(&run, &(RunOptions){.max_memory = 8 * MIB});
    for (int i = 0; i < 100; i++) {
        ArenaMark mark = arena_mark(&run.scratch);
        ck_assert_ptr_nonnull(arena_alloc(&run.scratch, 3, MIB));
        ck_assert_ptr_nonnull(arena_alloc(&run.scratch, 2, MIB));
        arena_release(&run.scratch, mark);
    }
    run_finish(&run);
}

TEST(the_limit_names_its_flag_and_sticks) {
    Run run;
    run_start(&run, &(RunOptions){.max_memory = MIB});
    ck_assert_ptr_null(arena_alloc(&run.kept, 2, MIB));
    ck_assert_int_eq(run.error.kind, ERROR_LIMIT);
    EXPECT_CONTAINS(run.error.message, "--max-memory");
    ck_assert_ptr_null(arena_alloc(&run.scratch, 1, 1));
    run_finish(&run);
}

TEST(a_size_that_overflows_is_refused) {
    Run run;
    run_start(&run, NULL);
    ck_assert_ptr_null(arena_alloc(&run.kept, SIZE_MAX / 2 + 2, 2));
    run_finish(&run);
}

TEST(a_shared_budget_tells_busy_from_too_large) {
    Budget process = {.limit = 10 * MIB, .is_shared = true};
    Run first, second, third;
    run_start(&first, &(RunOptions){.budget = &process});
    run_start(&second, &(RunOptions){.budget = &process});
    run_start(&third, &(RunOptions){.budget = &process});
    ck_assert_ptr_nonnull(arena_alloc(&first.kept, 6, MIB));
    ck_assert_ptr_null(arena_alloc(&second.kept, 6, MIB));
    ck_assert_int_eq(second.error.kind, ERROR_BUSY);
    ck_assert_ptr_null(arena_alloc(&third.kept, 11, MIB));
    ck_assert_int_eq(third.error.kind, ERROR_LIMIT);
    run_finish(&first);
    run_finish(&second);
    run_finish(&third);
    ck_assert_uint_eq(process.used, 0);
}
