#include <float.h>
#include <stdlib.h>

#include "core/kernels/matrix.h"
#include "tests/support/kernel_tables.h"
#include "tests/support/test.h"

enum { BLOCK = 32 };

/* (rows, outputs, depth): either side of every tile's height, a panel, a block and a unit. */
static const struct {
    size_t m, n, k;
} SIZES[] = {
    {1, 1, 1},     {1, 147, 1031}, {2, 51, 70},  {3, 83, 64}, {4, 16, 7}, {5, 33, 257}, {7, 15, 32},
    {16, 200, 96}, {150, 19, 33},  {9, 35, 530}, {0, 5, 3},   {3, 0, 3},  {3, 5, 0},
};

static View blank_view(size_t n_rows, size_t n_cols) {
    Random random;
    random_seed(&random, 0);
    return guarded_view(&random, n_rows, n_cols, NAN);
}

static Matrix allocate(size_t n_out, size_t n_in, DType dtype) {
    Matrix matrix = {n_out, n_in, dtype};
    matrix.data = malloc(matrix_size(&matrix) + 1);
    EXPECT(matrix.data, "out of memory");
    memset(matrix.data, 0xFF, matrix_size(&matrix));
    return matrix;
}

static Matrix quantized(Pool *pool, View weights) {
    Matrix floats = allocate(weights.n_rows, weights.n_cols, DTYPE_F32);
    Matrix matrix = allocate(weights.n_rows, weights.n_cols, DTYPE_INT8);
    matrix_pack(pool, &floats, weights.data, weights.stride, 1);
    matrix_quantize(pool, &floats, &matrix);
    free(floats.data);
    return matrix;
}

static void multiply(Pool *pool, const Matrix *matrix, View x, Epilogue epilogue, View y) {
    View input = blank_view(x.n_rows, matrix_quantized_width(x.n_cols));
    for (size_t row = 0; row < x.n_rows; row++)
        kernels.quantize(view_row(x, row), x.n_cols, view_row(input, row));
    matrix_apply(pool, matrix, input, &epilogue, y);
    guarded_free(input);
}

/* Of the block that value i is in. It bounds each length that a scale is chosen from. */
static double block_length(const float *values, size_t n, size_t i) {
    double sum = 0;
    for (size_t j = i - i % BLOCK; j < size_min(n, i - i % BLOCK + BLOCK); j++)
        sum += (double)values[j] * values[j];
    return sqrt(sum);
}

/* Each value is off by at most half a step: 1/127 of that length for weights, and √2/125 else. */
static void expect_within_rounding(View x, View weights, View y) {
    for (size_t at = 0; at < y.n_rows * y.n_cols; at++) {
        const float *a = view_row(x, at / y.n_cols), *w = view_row(weights, at % y.n_cols);
        double sum = 0, bound = 0, a_error = 0, w_error = 0;
        for (size_t i = 0; i < x.n_cols; i++) {
            if (i % BLOCK == 0) {
                a_error = block_length(a, x.n_cols, i) * M_SQRT2 / 125 / 2;
                w_error = block_length(w, x.n_cols, i) * 1.01 / 127 / 2;
            }
            sum += (double)a[i] * w[i];
            bound += a_error * fabs((double)w[i]) + w_error * (fabs((double)a[i]) + a_error);
        }
        EXPECT_NEAR(view_row(y, at / y.n_cols)[at % y.n_cols], sum, bound);
    }
}

/* The product is near the true one, and has the bits of plain C's however it is cut up. */
static void expect_product(int table, Pool *pool, View x, View weights) {
    View y = blank_view(x.n_rows, weights.n_rows);
    View again = blank_view(x.n_rows, weights.n_rows);
    table_select(0);
    Matrix matrix = quantized(NULL, weights);
    multiply(NULL, &matrix, x, (Epilogue){0}, y);
    free(matrix.data);
    expect_within_rounding(x, weights, y);

    table_select(table);
    matrix = quantized(pool, weights);
    multiply(pool, &matrix, x, (Epilogue){0}, again);
    expect_same_bits(again, y, "the table or the threads");
    view_fill(again, NAN);
    for (size_t row = 0, n = 0; row < x.n_rows; row += n) {
        n = size_min(n % 7 + 1, x.n_rows - row);
        multiply(NULL, &matrix, view_rows(x, row, n), (Epilogue){0}, view_rows(again, row, n));
    }
    expect_same_bits(again, y, "the other rows");
    free(matrix.data);
    guarded_free(y), guarded_free(again);
}

TEST_EACH(a_rows_bits_depend_on_nothing_but_the_row, N_TABLES) {
    Pool *pool = pool_create(3, &(Error){0});
    Random random;
    random_seed(&random, 1);
    for (size_t i = 0; i < COUNT_OF(SIZES); i++) {
        View x = guarded_view(&random, SIZES[i].m, SIZES[i].k, 1);
        View weights = guarded_view(&random, SIZES[i].n, SIZES[i].k, 0.3F);
        for (size_t at = 5; at < x.n_rows * x.n_cols; at += 101)
            view_row(x, at / x.n_cols)[at % x.n_cols] *= 1000;
        expect_product(row, pool, x, weights);
        guarded_free(x), guarded_free(weights);
    }
    pool_free(pool);
}

/* A sum is largest where both operands point the same way: any few values, equal in size. */
TEST_EACH(no_sum_saturates_or_wraps, N_TABLES) {
    Random random;
    random_seed(&random, 2);
    View blocks = guarded_view(&random, 4 * BLOCK, BLOCK, 0);
    for (size_t r = 0; r < blocks.n_rows; r++)
        for (size_t n = 0; n <= r / 4; n++) {
            size_t i = r % 2 ? n : n % 4 * 8 + n / 4; /* a half at a time, or a quad */
            view_row(blocks, r)[i] = r % 4 < 2 ? 1 : -1;
        }
    expect_product(row, NULL, blocks, blocks);
    guarded_free(blocks);
}

/* Against uniform noise, steps of 1/127 of the range leave an error of 1/254 on each side. */
TEST_EACH(an_outlier_costs_only_its_own_block, N_TABLES) {
    enum { N_OUT = 200, N_IN = 512 };
    table_select(row);
    Random random;
    random_seed(&random, 3);
    View x = guarded_view(&random, 1, N_IN, 1), weights = guarded_view(&random, N_OUT, N_IN, 1);
    View y = guarded_view(&random, 1, N_OUT, NAN);
    x.data[3] = 1e4F;
    view_fill(view_cols(weights, 0, BLOCK), 0);
    Matrix matrix = quantized(NULL, weights);
    multiply(NULL, &matrix, x, (Epilogue){0}, y);
    double signal = 0, noise = 0;
    for (size_t out = 0; out < N_OUT; out++) {
        double sum = 0;
        for (size_t i = 0; i < N_IN; i++)
            sum += (double)x.data[i] * view_row(weights, out)[i];
        signal += sum * sum;
        noise += (y.data[out] - sum) * (y.data[out] - sum);
    }
    EXPECT(sqrt(noise / signal) < 4.0 / 254, "the error is %g", sqrt(noise / signal));
    free(matrix.data);
    guarded_free(x), guarded_free(weights), guarded_free(y);
}

TEST_EACH(what_is_not_finite_spoils_its_row_alone, N_TABLES) {
    enum { N_IN = 300, N_OUT = 19 };
    const float faults[] = {NAN, INFINITY, -FLT_MAX};
    table_select(row);
    Random random;
    random_seed(&random, 4);
    View x = guarded_view(&random, 2, N_IN, 0), weights = guarded_view(&random, N_OUT, N_IN, 1);
    View y = guarded_view(&random, 2, N_OUT, 0);
    Matrix matrix = quantized(NULL, weights);
    for (size_t i = 0; i < N_IN; i++) {
        x.data[i] = faults[i % 3];
        multiply(NULL, &matrix, x, (Epilogue){0}, y);
        for (size_t out = 0; out < N_OUT; out++)
            EXPECT(isnan(y.data[out]) && view_row(y, 1)[out] == 0, "input %zu, output %zu", i, out);
        x.data[i] = 1;
    }
    free(matrix.data);
    guarded_free(x), guarded_free(weights), guarded_free(y);
}

TEST_EACH(fusing_and_picking_rows_change_no_bit, N_TABLES) {
    enum { M = 7, N_OUT = 75, N_IN = 41 };
    static const int32_t picks[] = {74, 0, 33, 33, 16};
    table_select(row);
    Random random;
    random_seed(&random, 5);
    View x = guarded_view(&random, M, N_IN, 1), weights = guarded_view(&random, N_OUT, N_IN, 1);
    View bias = guarded_view(&random, 1, N_OUT, 1), residual = guarded_view(&random, M, N_OUT, 1);
    View y = guarded_view(&random, M, N_OUT, NAN), other = guarded_view(&random, M, N_OUT, NAN);
    Matrix matrix = quantized(NULL, weights), some = allocate(COUNT_OF(picks), N_IN, DTYPE_INT8);
    for (Activation activation = ACTIVATION_NONE; activation <= ACTIVATION_TANH; activation++) {
        multiply(NULL, &matrix, x, (Epilogue){bias.data, activation, residual}, other);
        multiply(NULL, &matrix, x, (Epilogue){0}, y);
        for (size_t r = 0; r < M; r++) {
            kernels.add(view_row(y, r), bias.data, view_row(y, r), N_OUT);
            kernels.activate(activation, view_row(y, r), view_row(y, r), N_OUT);
            kernels.add(view_row(y, r), view_row(residual, r), view_row(y, r), N_OUT);
        }
        expect_same_bits(other, y, "fusing");
    }
    multiply(NULL, &matrix, x, (Epilogue){0}, y);
    matrix_pick(&matrix, picks, &some);
    multiply(NULL, &some, x, (Epilogue){0}, view_cols(other, 0, some.n_out));
    for (size_t i = 0; i < some.n_out; i++) {
        expect_same_bits(view_cols(other, i, 1), view_cols(y, (size_t)picks[i], 1),
                         "the other outputs");
        float stored[N_IN];
        matrix_row(&some, i, stored);
        for (size_t in = 0; in < N_IN; in++)
            EXPECT_NEAR(stored[in], view_row(weights, (size_t)picks[i])[in], 4.04 / 255 / 2);
    }
    free(matrix.data), free(some.data);
    guarded_free(x), guarded_free(weights), guarded_free(bias), guarded_free(residual);
    guarded_free(y), guarded_free(other);
}
