#include "core/kernels/matrix.h"

#include <float.h>
#include <stdlib.h>

#include "tests/support/kernel_tables.h"
#include "tests/support/test.h"

/* (rows, outputs, depth): either side of every tile's height, a panel, a slice and a unit. */
static const struct {
    size_t m, n, k;
} SIZES[] = {
    {1, 1, 1},      {1, 37, 72},   {1, 147, 1031}, {2, 51, 70},    {3, 83, 1025},
    {4, 16, 7},     {5, 33, 257},  {6, 15, 8},     {7, 17, 300},   {16, 200, 96},
    {23, 31, 2050}, {96, 130, 64}, {531, 19, 33},  {49, 101, 300}, {1, 700, 130},
    {2, 163, 513},  {0, 5, 3},     {3, 0, 3},      {3, 5, 0},
};

/* A sum's error is at most a few roundings of the sum of its terms' magnitudes. */
static void expect_dot(float found, const float *a, const float *b, size_t b_stride, size_t n,
                       double scale) {
    double sum = 0, size = 0;
    for (size_t i = 0; i < n; i++) {
        sum += (double)a[i] * b[i * b_stride];
        size += fabs((double)a[i] * b[i * b_stride]);
    }
    EXPECT_NEAR(found, sum * scale, 3 * FLT_EPSILON * size * scale);
}

/* Stores a value, and returns what it has become. */
static float store(DType dtype, float value, char *to) {
    if (dtype == DTYPE_F16)
        kernels.narrow_f16(&value, to, 1);
    else
        memcpy(to, (char *)&value + sizeof value - dtype_size(dtype), dtype_size(dtype));
    kernel_widen(dtype, to, &value, 1);
    return value;
}

/* Packs from a misaligned source, and rounds `weights` to the dtype. */
static bool pack(Pool *pool, Matrix *matrix, DType dtype, View weights, bool is_transposed) {
    size_t n_out = weights.n_rows, n_in = weights.n_cols, size = dtype_size(dtype);
    size_t out_stride = is_transposed ? 1 : n_in + 1, in_stride = is_transposed ? n_out + 1 : 1;
    *matrix = (Matrix){n_out, n_in, dtype};
    size_t source_size = (n_out + 1) * (n_in + 1) * size + 1;
    char *source = malloc(source_size);
    matrix->data = malloc(matrix_size(matrix) + 1);
    EXPECT(source && matrix->data, "out of memory");
    memset(source, 0xFF, source_size);
    memset(matrix->data, 0xFF, matrix_size(matrix) + 1);
    for (size_t out = 0; out < n_out; out++)
        for (size_t in = 0; in < n_in; in++)
            view_row(weights, out)[in] =
                store(dtype, view_row(weights, out)[in],
                      source + 1 + (out * out_stride + in * in_stride) * size);
    bool is_finite = matrix_pack(pool, matrix, source + 1, out_stride, in_stride);
    EXPECT(((unsigned char *)matrix->data)[matrix_size(matrix)] == 0xFF, "packed too much");
    free(source);
    return is_finite;
}

static void expect_rows_read_back(Random *random, const Matrix *matrix, View weights) {
    View rows = guarded_view(random, weights.n_rows, weights.n_cols, 1);
    for (size_t out = 0; out < rows.n_rows; out++)
        matrix_row(matrix, out, view_row(rows, out));
    expect_same_bits(rows, weights, "packing");
    guarded_free(rows);
}

static void expect_transpose(Pool *pool, const Matrix *matrix, View weights) {
    Matrix turned = {matrix->n_in, matrix->n_out, matrix->dtype};
    turned.data = malloc(matrix_size(&turned) + 1);
    float *column = calloc(turned.n_in + 1, sizeof *column);
    EXPECT(turned.data && column, "out of memory");
    matrix_transpose(pool, matrix, &turned);
    for (size_t in = 0; in < weights.n_cols; in++) {
        matrix_row(&turned, in, column);
        for (size_t out = 0; out < weights.n_rows; out++)
            EXPECT_NEAR(column[out], view_row(weights, out)[in], 0);
    }
    free(turned.data), free(column);
}

/* `choice` picks the activation, and whether there is a bias and a residual. */
static void expect_epilogue(Random *random, const Matrix *matrix, View x, View plain,
                            size_t choice) {
    size_t m = plain.n_rows, n = plain.n_cols;
    View bias = guarded_view(random, 1, n, 1), residual = guarded_view(random, m, n, 1);
    View fused = guarded_view(random, m, n, 1), stepped = guarded_view(random, m, n, 1);
    Epilogue epilogue = {choice % 5 ? bias.data : NULL, (Activation)(choice % 6),
                         choice % 7 % 2 ? residual : (View){0}};
    matrix_apply(NULL, matrix, x, &epilogue, fused);
    for (size_t row = 0; row < m; row++) {
        float *y = memcpy(view_row(stepped, row), view_row(plain, row), n * sizeof *y);
        if (epilogue.bias)
            kernels.add(y, bias.data, y, n);
        kernels.activate(epilogue.activation, y, y, n);
        if (epilogue.residual.data)
            kernels.add(y, view_row(residual, row), y, n);
    }
    expect_same_bits(fused, stepped, "fusing");
    guarded_free(bias), guarded_free(residual), guarded_free(fused), guarded_free(stepped);
}

TEST_EACH(weights_multiply_as_doubles_do, (size_t)N_TABLES *N_FLOAT_DTYPES) {
    table_select(row % N_TABLES);
    Pool *pool = pool_create(3, &(Error){0});
    Random random;
    random_seed(&random, 1);
    for (size_t i = 0; i < COUNT_OF(SIZES); i++) {
        size_t m = SIZES[i].m, n = SIZES[i].n, k = SIZES[i].k;
        View weights = guarded_view(&random, n, k, 0.3F), x = guarded_view(&random, m, k, 1);
        View y = guarded_view(&random, m, n, NAN), again = guarded_view(&random, m, n, NAN);
        Matrix matrix;
        for (int is_transposed = 0; is_transposed < 2; is_transposed++) {
            if (is_transposed)
                free(matrix.data);
            EXPECT(pack(pool, &matrix, (DType)(row / N_TABLES), weights, is_transposed), "refused");
            expect_rows_read_back(&random, &matrix, weights);
        }
        expect_transpose(pool, &matrix, weights);
        matrix_apply(pool, &matrix, x, &(Epilogue){0}, y);
        for (size_t at = 0; at < m * n; at++)
            expect_dot(view_row(y, at / n)[at % n], view_row(x, at / n), view_row(weights, at % n),
                       1, k, 1);
        matrix_apply(NULL, &matrix, x, &(Epilogue){0}, again);
        expect_same_bits(again, y, "the threads");
        for (size_t choice = 6 * i; choice < 6 * i + 6; choice++)
            expect_epilogue(&random, &matrix, x, y, choice);
        free(matrix.data);
        guarded_free(weights), guarded_free(x), guarded_free(y), guarded_free(again);
    }
    pool_free(pool);
}

/* Batches of every height meet the one-row product, each tile, and the edges of all of them. */
TEST_EACH(a_rows_bits_depend_on_no_other_row, (size_t)N_TABLES *N_FLOAT_DTYPES) {
    enum { M = 14, N = 293, K = 1031 };
    if (!table_select(row % N_TABLES))
        return; /* OpenBLAS promises no such thing */
    Pool *pool = pool_create(3, &(Error){0});
    Random random;
    random_seed(&random, 5);
    View weights = guarded_view(&random, N, K, 0.3F), x = guarded_view(&random, M, K, 1);
    View y = guarded_view(&random, M, N, NAN), again = guarded_view(&random, M, N, NAN);
    Matrix matrix;
    pack(NULL, &matrix, (DType)(row / N_TABLES), weights, false);
    matrix_apply(NULL, &matrix, x, NULL, y);
    for (size_t height = 1; height <= 8; height++) {
        View part = view_rows(again, 0, height);
        view_fill(part, NAN);
        matrix_apply(height % 2 ? pool : NULL, &matrix, view_rows(x, 5, height), NULL, part);
        expect_same_bits(part, view_rows(y, 5, height), "the other rows");
    }
    free(matrix.data);
    pool_free(pool);
    guarded_free(weights), guarded_free(x), guarded_free(y), guarded_free(again);
}

/* As in BERT's outliers. Each later term is below the first's last bit, and together they are 1.5.
 */
TEST_EACH(a_huge_term_does_not_swallow_the_rest_of_a_sum, N_TABLES) {
    enum { K = 3072, HUGE_TERM = 16384 };
    if (!table_select(row))
        return;
    Random random;
    random_seed(&random, 8);
    View weights = guarded_view(&random, 1, K, 1), x = guarded_view(&random, 1, K, 1);
    view_fill(weights, 0x1p-11F), view_fill(x, 1);
    weights.data[0] = HUGE_TERM;
    Matrix matrix;
    pack(NULL, &matrix, DTYPE_F32, weights, false);
    float sum = 0;
    matrix_apply(NULL, &matrix, x, NULL, view_of(&sum, 1, 1));
    EXPECT(fabsf(sum - HUGE_TERM - 1.5F) < 0.25F, "the rest adds up to %g", sum - HUGE_TERM);
    free(matrix.data);
    guarded_free(weights), guarded_free(x);
}

TEST_EACH(a_product_can_be_taken_some_columns_at_a_time, (size_t)N_TABLES *N_FLOAT_DTYPES) {
    enum { M = 7, N = MATRIX_CUT + 45, K = 33 };
    if (!table_select(row % N_TABLES))
        return;
    Random random;
    random_seed(&random, 6);
    View weights = guarded_view(&random, N, K, 0.3F), x = guarded_view(&random, M, K, 1);
    View added = guarded_view(&random, M + 1, N, 1);
    View y = guarded_view(&random, M, N, NAN), again = guarded_view(&random, M, N, NAN);
    Epilogue epilogue = {view_row(added, M), ACTIVATION_GELU, view_rows(added, 0, M)};
    Matrix matrix;
    pack(NULL, &matrix, (DType)(row / N_TABLES), weights, false);
    matrix_apply(NULL, &matrix, x, &epilogue, y);
    matrix_apply_columns(NULL, &matrix, x, &epilogue, again, MATRIX_CUT, N - MATRIX_CUT);
    matrix_apply_columns(NULL, &matrix, x, &epilogue, again, 0, MATRIX_CUT);
    expect_same_bits(again, y, "the cut");
    free(matrix.data);
    guarded_free(weights), guarded_free(x), guarded_free(added);
    guarded_free(y), guarded_free(again);
}

TEST_EACH(packing_finds_any_value_that_is_not_finite, (size_t)N_TABLES *N_FLOAT_DTYPES) {
    table_select(row % N_TABLES);
    Random random;
    random_seed(&random, 2);
    const float faults[] = {NAN, INFINITY, -INFINITY};
    enum { N_OUT = 67, N_IN = 9 };
    View weights = guarded_view(&random, N_OUT, N_IN, 65000);
    for (size_t at = 0; at < (size_t)N_OUT * N_IN; at += 7) {
        Matrix matrix;
        view_row(weights, at / N_IN)[at % N_IN] = faults[at % 3];
        EXPECT(!pack(NULL, &matrix, (DType)(row / N_TABLES), weights, at % 2), "missed %zu", at);
        view_row(weights, at / N_IN)[at % N_IN] = 1;
        free(matrix.data);
    }
    guarded_free(weights);
}

TEST_EACH(a_size_that_overflows_saturates, N_TABLES) {
    table_select(row);
    EXPECT(matrix_size(&(Matrix){SIZE_MAX - 3, 1, DTYPE_F16}) == SIZE_MAX, "wrapped");
    EXPECT(matrix_size(&(Matrix){GIB * 4, GIB, DTYPE_F32}) == SIZE_MAX, "wrapped");
}

static void multiply(bool is_transposed, View a, View b, View c) {
    if (is_transposed)
        kernel_product_transposed(a, b, 0.3F, c);
    else
        kernel_product(a, b, c);
}

TEST_EACH(activations_multiply_as_doubles_do, (size_t)N_TABLES * 2) {
    bool is_own = table_select(row % N_TABLES), is_transposed = row / N_TABLES;
    Random random;
    random_seed(&random, 3);
    for (size_t i = 0; i < COUNT_OF(SIZES); i++) {
        size_t m = SIZES[i].m, n = SIZES[i].n, k = SIZES[i].k;
        View a = guarded_view(&random, m, k, 1);
        View b = guarded_view(&random, is_transposed ? n : k, is_transposed ? k : n, 1);
        View c = guarded_view(&random, m, n, NAN), again = guarded_view(&random, m, n, NAN);
        multiply(is_transposed, a, b, c);
        for (size_t at = 0; at < m * n; at++)
            expect_dot(view_row(c, at / n)[at % n], view_row(a, at / n),
                       b.data + at % n * (is_transposed ? b.stride : 1),
                       is_transposed ? 1 : b.stride, k, is_transposed ? 0.3F : 1);
        for (size_t r = 0; r < m; r++)
            multiply(is_transposed, view_rows(a, r, 1), b, view_rows(again, r, 1));
        if (is_own)
            expect_same_bits(again, c, "the other rows");
        guarded_free(a), guarded_free(b), guarded_free(c), guarded_free(again);
    }
}

/* c starts as a b, so adding either form of the product once more doubles it. */
TEST_EACH(products_add_as_doubles_do, (size_t)N_TABLES * 2) {
    table_select(row % N_TABLES);
    Random random;
    random_seed(&random, 4);
    for (size_t i = 0; i < COUNT_OF(SIZES); i++) {
        size_t m = SIZES[i].m, n = SIZES[i].n, k = SIZES[i].k;
        View a = guarded_view(&random, m, k, 1), turned = guarded_view(&random, k, m, 1);
        View b = guarded_view(&random, k, n, 1), c = guarded_view(&random, m, n, NAN);
        for (size_t at = 0; at < m * k; at++)
            view_row(turned, at % k)[at / k] = view_row(a, at / k)[at % k];
        kernel_product(a, b, c);
        if (row / N_TABLES)
            kernel_add_outer_products(turned, b, c);
        else
            kernel_add_product(a, b, c);
        for (size_t at = 0; at < m * n; at++)
            expect_dot(view_row(c, at / n)[at % n], view_row(a, at / n), b.data + at % n, b.stride,
                       k, 2);
        guarded_free(a), guarded_free(turned), guarded_free(b), guarded_free(c);
    }
}
