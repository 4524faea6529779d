/* Long tensors are checked through the seeded models of tests/fixtures/cases. */
#include "core/base/random.h"
#include "tests/support/test.h"

/* torch.manual_seed(7), then randn(3), randn(2) and rand(1). */
TEST(short_normal_tensors_are_pytorchs) {
    static const float expected[] = {-0.14679509F, 0.78614128F, 0.94682163F, -1.11434400F,
                                     1.69079018F};
    float values[COUNT_OF(expected)];
    Random random;
    random_seed(&random, 7);
    random_fill_normal(&random, values, 3);
    random_fill_normal(&random, values + 3, 2);
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        EXPECT_NEAR(values[i], expected[i], 1e-7);
    EXPECT_NEAR(random_uniform(&random), 0.28683901, 1e-7);
}
