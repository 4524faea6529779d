/*
 * Products by OpenBLAS, for processors on which ours are not known to be faster. It rounds by the
 * shape of a call, so here alone a row's result may depend on the rows beside it.
 */
#include <cblas.h>

#include "core/base/size.h"
#include "core/kernels/table.h"

/* BLAS refuses a stride below the width, even where there is only one row. */
static blasint stride_of(View view) {
    return (blasint)size_max(view.stride, view.n_cols);
}

static void multiply(enum CBLAS_TRANSPOSE b_order, View a, View b, float scale, bool adds, View c) {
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

static void product_transposed(View a, View b, float scale, bool adds, View c) {
    multiply(CblasTrans, a, b, scale, adds, c);
}

static void product(View a, View b, bool adds, View c) {
    multiply(CblasNoTrans, a, b, 1, adds, c);
}

static void add_outer_products(View a, View b, View c) {
    cblas_sgemm(CblasRowMajor, CblasTrans, CblasNoTrans, (blasint)c.n_rows, (blasint)c.n_cols,
                (blasint)a.n_rows, 1, a.data, stride_of(a), b.data, stride_of(b), 1, c.data,
                stride_of(c));
}

static const MatrixKernels ROW_MAJOR = {
    .panel_width = 1,
    .pack = row_major_pack,
    .transpose = row_major_transpose,
    .apply = row_major_apply,
    /* Every call repacks both operands, which only a large unit repays. */
    .unit_rows = 512,
    .unit_cols = 192,
    .thin_unit_cols = 192,
};

static const ProductKernels PRODUCTS = {
    .product_transposed = product_transposed,
    .product = product,
    .add_outer_products = add_outer_products,
    .matrices = {[DTYPE_F32] = &ROW_MAJOR, [DTYPE_F16] = &ROW_MAJOR, [DTYPE_BF16] = &ROW_MAJOR},
};

void openblas_install(Kernels *table) {
    /* Its own threads share one lock, spin after each call, and change results by their count. */
    openblas_set_num_threads(1);
    table->products = &PRODUCTS;
}
