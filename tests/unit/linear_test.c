#include "core/ops/linear.h"

#include "tests/support/kernel_tables.h"
#include "tests/support/test.h"

TEST_EACH(picked_outputs_keep_their_bits, N_TABLES) {
    enum { M = 3, N = 40, K = 700 };
    static const int32_t picks[] = {39, 0, 17};
    if (!table_select(row))
        return;
    Run run;
    run_start(&run, NULL);
    Random random;
    random_seed(&random, 7);
    View weights = guarded_view(&random, N, K, 0.3F), x = guarded_view(&random, M, K, 1);
    Linear all = linear_from(&run, weights, NULL);
    Linear some = linear_pick(&run, &all, picks, COUNT_OF(picks));
    View whole = op_linear(&run, &all, x), picked = op_linear(&run, &some, x);
    for (size_t i = 0; i < COUNT_OF(picks); i++)
        expect_same_bits(view_cols(picked, i, 1), view_cols(whole, (size_t)picks[i], 1),
                         "the other outputs");
    run_finish(&run);
    guarded_free(weights), guarded_free(x);
}
