/*
 * Weights, laid out once for the kernel that will multiply by them. A library's sgemm repacks its
 * weights on every call, which at a request's sizes can cost as much as the arithmetic. So a Matrix
 * is packed as it loads, in a layout that depends on its format and on the processor.
 */
#pragma once

#include "core/base/pool.h"
#include "core/kernels/kernels.h"

/* (n_out, n_in), as a PyTorch Linear's weight or an embedding table. The layout is private. */
typedef struct {
    size_t n_out, n_in;
    DType dtype; /* 16-bit weights stay that size, and are widened in registers */
    void *data;  /* the owner supplies matrix_size() bytes, aligned as an arena aligns */
} Matrix;

/* The bytes that `data` needs; SIZE_MAX on overflow. */
size_t matrix_size(const Matrix *matrix);

/*
 * Fills the matrix from values of its own dtype and any alignment: element (out, in) is number
 * `out * out_stride + in * in_stride` of `source`. One of the strides is 1.
 * Returns false if a value is NaN or infinite.
 */
bool matrix_pack(Pool *pool, Matrix *matrix, const void *source, size_t out_stride,
                 size_t in_stride);

/* Fills `to`, which is int8 and has the sizes of `from`, with the weights rounded. */
void matrix_quantize(Pool *pool, const Matrix *from, const Matrix *to);

/* Fills `to`, which has the n_in of `from`, with these rows of it. Both are int8. */
void matrix_pick(const Matrix *from, const int32_t *rows, const Matrix *to);

/* Fills `to`, which has the float dtype of `from` and its two sizes swapped. */
void matrix_transpose(Pool *pool, const Matrix *from, const Matrix *to);

/* Writes row `out`, n_in values. */
void matrix_row(const Matrix *matrix, size_t out, float *values);

/* What happens to each sum while it is in registers. Any part may be zero. */
typedef struct {
    const float *bias; /* (n_out) */
    Activation activation;
    View residual; /* shaped as y */
} Epilogue;

/* The floats whose room n inputs take once kernels.quantize has rounded them. */
size_t matrix_quantized_width(size_t n);

/*
 * y = activation(x matrix^T + bias) + residual, for x (M, n_in) and y (M, n_out), which overlaps
 * no input. Bit for bit what kernels.activate and kernels.add would make of the biased product.
 * For an int8 matrix, the rows of x come from kernels.quantize.
 */
void matrix_apply(Pool *pool, const Matrix *matrix, View x, const Epilogue *epilogue, View y);

/* A multiple of every layout's panels, and of the units in which threads take them. */
enum { MATRIX_CUT = 768 };

/* The same for `count` columns of y alone, from `first`, which is a multiple of MATRIX_CUT. */
void matrix_apply_columns(Pool *pool, const Matrix *matrix, View x, const Epilogue *epilogue,
                          View y, size_t first, size_t count);
