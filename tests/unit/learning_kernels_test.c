/* The kernels that only gradients need, against doubles, on every table. */
#include <float.h>

#include "core/kernels/kernels.h"
#include "tests/support/kernel_tables.h"
#include "tests/support/test.h"

/* Written from the definitions, so that their differences owe nothing to the kernels' formulas. */
static long double activated(Activation activation, long double x) {
    const long double by_activation[] = {
        [ACTIVATION_NONE] = x,
        [ACTIVATION_RELU] = fmaxl(x, 0),
        [ACTIVATION_GELU] = x / 2 * (1 + erfl(x / sqrtl(2))),
        [ACTIVATION_GELU_TANH] = x / 2 * (1 + tanhl(sqrtl(2 / M_PI) * (x + 0.044715 * x * x * x))),
        [ACTIVATION_SILU] = x / 2 * (1 + tanhl(x / 2)),
        [ACTIVATION_TANH] = tanhl(x),
    };
    return by_activation[activation];
}

TEST_EACH(slopes_agree_with_differences, N_TABLES) {
    table_select(row);
    Random random;
    random_seed(&random, 1);
    static const float spreads[] = {0.01F, 3, 20, 1e38F};
    for (size_t i = 0; i < COUNT_OF(spreads) * (ACTIVATION_TANH + 1); i++) {
        Activation activation = (Activation)(i / COUNT_OF(spreads));
        View x = guarded_view(&random, 1, 301, spreads[i % COUNT_OF(spreads)]);
        View gradient = guarded_view(&random, 1, x.n_cols, 1);
        view_fill(gradient, -2);
        kernels.slope(activation, x.data, gradient.data, x.n_cols);
        for (size_t j = 0; j < x.n_cols; j++) {
            long double at = x.data[j], step = fabsl(at) * 1e-6L;
            long double rise = activated(activation, at + step) - activated(activation, at - step);
            EXPECT_NEAR(gradient.data[j] / -2, rise / (2 * step), 4 * FLT_EPSILON);
        }
        guarded_free(x), guarded_free(gradient);
    }
}

enum { N_DRAWS = 40003 };

TEST_EACH(dropout_drops_its_share_independently_and_alike_everywhere, N_TABLES) {
    Random random;
    random_seed(&random, 2);
    View x = guarded_view(&random, 1, N_DRAWS, 1), y = guarded_view(&random, 2, N_DRAWS, 1);
    table_select(0);
    kernels.dropout(x.data, 0.3F, UINT32_MAX - 99, view_row(y, 1), N_DRAWS);
    table_select(row);
    kernels.dropout(x.data, 0.3F, UINT32_MAX - 99, y.data, N_DRAWS);
    double n_dropped = 0, n_pairs = 0;
    for (size_t i = 0; i < N_DRAWS; i++) {
        EXPECT_NEAR(y.data[i], view_row(y, 1)[i], 0);
        EXPECT_NEAR(y.data[i], y.data[i] == 0 ? 0 : x.data[i] / 0.7, 2 * FLT_EPSILON);
        n_dropped += y.data[i] == 0;
        n_pairs += i > 0 && y.data[i] == 0 && y.data[i - 1] == 0;
    }
    EXPECT_NEAR(n_dropped / N_DRAWS, 0.3, 0.01); /* four standard deviations */
    EXPECT_NEAR(n_pairs / N_DRAWS, 0.3 * 0.3, 0.007);
    guarded_free(x), guarded_free(y);
}

TEST_EACH(adam_agrees_with_doubles, N_TABLES) {
    table_select(row);
    enum { GRADIENTS, MEANS, SQUARES, VALUES, N = 29 };
    Random random;
    random_seed(&random, 3);
    View state = guarded_view(&random, 4, N, 1);
    float *squares = view_row(state, SQUARES), before[4][N];
    kernels.multiply(squares, squares, squares, N);
    for (size_t i = 0; i < 4; i++) {
        view_row(state, i)[0] = i == VALUES ? 1 : 1e-35F;
        memcpy(before[i], view_row(state, i), sizeof before[i]);
    }
    kernels.adam(&(AdamStep){0.5F, 0.125F, 0.25F, 0.0625F, 0.03125F, 0.75F}, state.data,
                 view_row(state, MEANS), squares, view_row(state, VALUES), N);
    for (size_t i = 0; i < N; i++) {
        double gradient = before[GRADIENTS][i] / 2, mean = 0.875 * before[MEANS][i] + gradient / 8;
        double square = 0.75 * before[SQUARES][i] + gradient * gradient / 4;
        EXPECT_NEAR(state.data[i], 0, 0);
        EXPECT_NEAR(view_row(state, MEANS)[i], mean, FLT_EPSILON);
        EXPECT_NEAR(squares[i], square, FLT_EPSILON);
        EXPECT_NEAR(view_row(state, VALUES)[i],
                    0.75 * before[VALUES][i] - mean / (sqrt(square) + 0.0625) / 32, FLT_EPSILON);
    }
    EXPECT(view_row(state, MEANS)[0] == 0 && squares[0] == 0, "on the way to being subnormal");
    guarded_free(state);
}
