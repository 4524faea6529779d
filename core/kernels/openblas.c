/* Products by OpenBLAS, on weights stored as dense.c stores them. */
#include <cblas.h>

#include "core/base/size.h"
#include "core/kernels/table.h"

/* BLAS refuses a stride below the width, even where there is only one row. */
static blasint stride_of(View view) {
    return (blasint)size_max(view.stride, view.n_cols);
}

static void multiply_as(enum CBLAS_TRANSPOSE b_order, View a, View b, float scale, bool adds,
                        View c) {
    /* For one row sgemv is five times faster, as it does not repack b. */
    if (a.n_rows == 1)
        cblas_sgemv(CblasRowMajor, b_order == CblasTrans ? CblasNoTrans : CblasTrans,
                    (blasint)b.n_rows, (blasint)b.n_cols, scale, b.data, stride_of(b), a.data, 1,
                    adds ? 1 : 0, c.data, 1);
    else
        cblas_sgemm(CblasRowMajor, CblasNoTrans, b_order, (blasint)c.n_rows, (blasint)c.n_cols,
                    (blasint)a.n_cols, scale, a.data, stride_of(a), b.data, stride_of(b),
                    adds ? 1 : 0, c.data, stride_of(c));
}

static void multiply(View a, View b, float scale, bool adds, View c) {
    multiply_as(CblasTrans, a, b, scale, adds, c);
}

static void product_transposed(View a, View b, float scale, View c) {
    multiply(a, b, scale, false, c);
}

static void product(View a, View b, bool adds, View c) {
    multiply_as(CblasNoTrans, a, b, 1, adds, c);
}

static void add_outer_products(View a, View b, View c) {
    cblas_sgemm(CblasRowMajor, CblasTrans, CblasNoTrans, (blasint)c.n_rows, (blasint)c.n_cols,
                (blasint)a.n_rows, 1, a.data, stride_of(a), b.data, stride_of(b), 1, c.data,
                stride_of(c));
}

static void apply(const Matrix *matrix, View x, const Epilogue *epilogue, View y) {
    dense_apply(multiply, matrix, x, epilogue, y);
}

void openblas_install(KernelTable *table) {
    /* Its own threads share one lock, spin after each call, and change results by their count. */
    openblas_set_num_threads(1);
    table->product_transposed = product_transposed;
    table->product = product;
    table->add_outer_products = add_outer_products;
    table->apply = apply;
    /* Every call repacks both operands, which only a large unit repays. */
    table->unit_rows = 512;
    table->unit_cols = 192;
    table->thin_unit_cols = 192;
}
