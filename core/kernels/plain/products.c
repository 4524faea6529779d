/*
 * Products in plain C, on weights stored row by row. OpenBLAS wants the same layout and float32
 * operands, so it shares the packing, and the widening of 16-bit weights a block at a time.
 */
#include <string.h>

#include "core/base/size.h"
#include "core/kernels/table.h"

/* 16-bit weights are widened on the stack, this many at a time. */
enum { WIDE_ROWS = 128, WIDE_COLS = 128 };

void row_major_pack(const Matrix *matrix, Strided source) {
    if (source.in_stride == 1) {
        for (size_t out = 0; out < matrix->n_out; out++)
            memcpy(matrix_part(matrix, out, 1).data, source_at(source, matrix->dtype, out, 0).data,
                   matrix->n_in * dtype_size(matrix->dtype));
        return;
    }
    enum { STEP = 16 }; /* source rows, few enough to stay in cache until they are used up */
    for (size_t in = 0; in < matrix->n_in; in += STEP)
        for (size_t out = 0; out < matrix->n_out; out++)
            values_gather(matrix->dtype, source_at(source, matrix->dtype, out, in).data,
                          source.in_stride,
                          (char *)matrix_part(matrix, out, 1).data + in * dtype_size(matrix->dtype),
                          size_min(STEP, matrix->n_in - in));
}

void row_major_transpose(const Matrix *from, size_t first, const Matrix *to) {
    row_major_pack(to, source_at((Strided){from->data, 1, from->n_in}, from->dtype, first, 0));
}

static void multiply_widened(const Matrix *matrix, View x, View y) {
    float buffer[WIDE_ROWS * WIDE_COLS];
    Strided source = {matrix->data, matrix->n_in, 1};
    for (size_t out = 0; out < matrix->n_out; out += WIDE_ROWS)
        for (size_t in = 0; in < matrix->n_in; in += WIDE_COLS) {
            View wide = view_of(buffer, size_min(WIDE_ROWS, matrix->n_out - out),
                                size_min(WIDE_COLS, matrix->n_in - in));
            for (size_t row = 0; row < wide.n_rows; row++)
                kernel_widen(matrix->dtype, source_at(source, matrix->dtype, out + row, in).data,
                             view_row(wide, row), wide.n_cols);
            kernels.products->product_transposed(view_cols(x, in, wide.n_cols), wide, 1, in > 0,
                                                 view_cols(y, out, wide.n_rows));
        }
}

void row_major_apply(const Matrix *matrix, View x, const Epilogue *epilogue, View y,
                     const void *next) {
    (void)next;
    if (matrix->dtype == DTYPE_F32)
        kernels.products->product_transposed(x, view_of(matrix->data, matrix->n_out, matrix->n_in),
                                             1, false, y);
    else
        multiply_widened(matrix, x, y);
    epilogue_apply(epilogue, y);
}

static float dot(const float *a, const float *b, size_t n) {
    enum { N_SUMS = 8 }; /* independent, so that the additions overlap */
    float sums[N_SUMS] = {0}, sum = 0;
    size_t i = 0;
    for (; i + N_SUMS <= n; i += N_SUMS)
        for (size_t j = 0; j < N_SUMS; j++)
            sums[j] += a[i + j] * b[i + j];
    for (; i < n; i++)
        sum += a[i] * b[i];
    for (size_t j = 0; j < N_SUMS; j++)
        sum += sums[j];
    return sum;
}

static void product_transposed(View a, View b, float scale, bool adds, View c) {
    for (size_t row = 0; row < c.n_rows; row++)
        for (size_t col = 0; col < c.n_cols; col++) {
            float *result = view_row(c, row) + col;
            float sum = scale * dot(view_row(a, row), view_row(b, col), a.n_cols);
            *result = adds ? *result + sum : sum;
        }
}

/* c += a b, where element (row, k) of a is a[row * row_stride + k * depth_stride]. */
static void add_terms(const float *a, size_t row_stride, size_t depth_stride, View b, View c) {
    for (size_t row = 0; row < c.n_rows; row++)
        for (size_t k = 0; k < b.n_rows; k++)
            for (size_t col = 0; col < c.n_cols; col++)
                view_row(c, row)[col] +=
                    a[row * row_stride + k * depth_stride] * view_row(b, k)[col];
}

static void product(View a, View b, bool adds, View c) {
    if (!adds)
        view_fill(c, 0);
    add_terms(a.data, a.stride, 1, b, c);
}

static void add_outer_products(View a, View b, View c) {
    add_terms(a.data, 1, a.stride, b, c);
}

static const MatrixKernels ROW_MAJOR = {
    .panel_width = 1,
    .pack = row_major_pack,
    .transpose = row_major_transpose,
    .apply = row_major_apply,
    .unit_rows = 128,
    .unit_cols = 16,
    .thin_unit_cols = 16,
};

const ProductKernels PLAIN_PRODUCTS = {
    .product_transposed = product_transposed,
    .product = product,
    .add_outer_products = add_outer_products,
    .matrices = {[DTYPE_F32] = &ROW_MAJOR, [DTYPE_F16] = &ROW_MAJOR, [DTYPE_BF16] = &ROW_MAJOR},
};
