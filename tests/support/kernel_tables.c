#include "tests/support/kernel_tables.h"

#include <stdlib.h>

#include "core/kernels/kernels.h"
#include "tests/support/test.h"

/* The guards hold a NaN, so reading one shows in the result as well. */
enum { GUARD = 19, ROW_GAP = 3, GUARD_BYTE = 0xFF };

bool table_select(int index) {
    if (index == 3 && kernels_select("avx512", &(Error){0}))
        return true;
    if (index >= 2 && (kernels_select("avx2", &(Error){0}) || kernels_select("neon", &(Error){0})))
        return true;
    Error error = {0};
    EXPECT(kernels_select(index == 0 ? "plain" : "openblas", &error), "%s", error.message);
    return index == 0;
}

static size_t guarded_size(View view) {
    return (GUARD + view.n_rows * view.stride + GUARD) * sizeof(float);
}

View guarded_view(Random *random, size_t n_rows, size_t n_cols, float bound) {
    View view = {NULL, n_rows, n_cols, n_cols + ROW_GAP};
    float *block = malloc(guarded_size(view));
    EXPECT(block, "out of memory");
    memset(block, GUARD_BYTE, guarded_size(view));
    view.data = block + GUARD;
    for (size_t row = 0; row < n_rows; row++)
        random_fill_uniform(random, view_row(view, row), n_cols, bound);
    return view;
}

void guarded_free(View view) {
    for (size_t row = 0; row < view.n_rows; row++)
        memset(view_row(view, row), GUARD_BYTE, view.n_cols * sizeof(float));
    unsigned char *block = (unsigned char *)(view.data - GUARD);
    for (size_t i = 0; i < guarded_size(view); i++)
        EXPECT(block[i] == GUARD_BYTE, "%s wrote outside a %zu x %zu view", kernels.name,
               view.n_rows, view.n_cols);
    free(block);
}

bool same_bits(const float *a, const float *b, size_t n) {
    return memcmp((const char *)a, (const char *)b, n * sizeof *a) == 0;
}

void expect_same_bits(View found, View expected, const char *what) {
    for (size_t row = 0; row < found.n_rows; row++)
        EXPECT(same_bits(view_row(found, row), view_row(expected, row), found.n_cols),
               "%s: row %zu of %zu x %zu depends on %s", kernels.name, row, found.n_rows,
               found.n_cols, what);
}
