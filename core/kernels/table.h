/*
 * What stands behind kernels.h and matrix.h, and is private to core/kernels. Each
 * folder here fills or overrides some slots of the one table of Kernels.
 *
 *   plain/     every slot, in plain C: the reference, and what runs where nothing better does
 *   openblas/  the products
 *   simd/      vector code, written once for any instruction set
 *   avx2/      an instruction set: its few operations, over which simd/ is compiled
 *   avx512/    another
 *   neon/      another, whose int8 is plain C
 *
 * So a new processor is a folder and a row in kernels.c, and a new format of weights is a row in
 * DTYPE_TRAITS and a MatrixKernels. Neither touches an operation.
 */
#pragma once

#include <float.h>
#include <math.h>

#include "core/kernels/matrix.h"

/* Stored values: element (out, in) is number `out * out_stride + in * in_stride`. */
typedef struct {
    const char *data;
    size_t out_stride, in_stride;
} Strided;

/* How the matrices of some format are laid out and multiplied. No size is 0. */
typedef struct MatrixKernels {
    /* Floats are stored as (n_out / panel_width, n_in, panel_width), so 1 means row by row. */
    size_t panel_width;
    /* int8 lacks these two: it is filled from a float matrix, and has no derivative. */
    void (*pack)(const Matrix *matrix, Strided source);
    /* Fills the rows of `to` with the columns of `from`, from `first` on. */
    void (*transpose)(const Matrix *from, size_t first, const Matrix *to);
    /* `next` is the weights that this thread will probably want next, or NULL. */
    void (*apply)(const Matrix *matrix, View x, const Epilogue *epilogue, View y, const void *next);
    /* The most rows of x, and the fewest of the matrix, that are worth a call of `apply`. */
    size_t unit_rows, unit_cols;
    size_t thin_unit_cols; /* where x has so few rows that memory sets the pace */
    bool wants_long_runs;  /* and then as few calls as keep the threads busy */
} MatrixKernels;

/* The products, which are overridden together. No size is 0. */
typedef struct ProductKernels {
    /* With `adds`, the result is added to what c holds, and the scale is 1. */
    void (*product_transposed)(View a, View b, float scale, bool adds, View c);
    void (*product)(View a, View b, bool adds, View c);
    void (*add_outer_products)(View a, View b, View c);
    const MatrixKernels *matrices[N_FLOAT_DTYPES];
} ProductKernels;

void plain_install(Kernels *table);
void plain_install_int8(Kernels *table);
void openblas_install(Kernels *table);
extern const ProductKernels PLAIN_PRODUCTS;

typedef struct {
    const char *name;                        /* for --kernels */
    bool (*is_supported)(void);              /* NULL: by every processor of the architecture */
    void (*install_vectors)(Kernels *table); /* all but the products */
    const ProductKernels *products;
    bool beats_openblas; /* so that "auto" takes those too */
} InstructionSet;

/* Each exists only in a build for its architecture. */
extern const InstructionSet AVX2, AVX512, NEON;

/* The slots of a MatrixKernels that stores row by row, as plain C and OpenBLAS do. */
void row_major_pack(const Matrix *matrix, Strided source);
void row_major_transpose(const Matrix *from, size_t first, const Matrix *to);
void row_major_apply(const Matrix *matrix, View x, const Epilogue *epilogue, View y,
                     const void *next);

/* Whether no stored value is NaN or infinite. */
bool plain_all_finite(DType dtype, const void *stored, size_t n);

/* Copies every `stride`th stored value. */
void values_gather(DType dtype, const char *from, size_t stride, char *to, size_t n);

/* Runs an epilogue as a pass of its own, in place. */
void epilogue_apply(const Epilogue *epilogue, View y);

/* What a norm multiplies by. An overflow must not pass for a factor of 0. */
static inline double norm_factor(double sum_of_squares, size_t n, float eps) {
    return sum_of_squares <= FLT_MAX ? 1 / sqrt(sum_of_squares / (double)n + eps) : NAN;
}

/* Adding this rounds a small float to an integer, which is then the low bits of the sum. */
#define ROUNDER 0x1.8p23F

/* An average of Adam's that has decayed below this becomes 0, since subnormals are slow. */
#define ADAM_LEAST 1e-30F

/* Dropout hashes key + index by twice folding the high bits down and multiplying by these. */
#define DROPOUT_FIRST_FACTOR 0x7FEB352DU
#define DROPOUT_SECOND_FACTOR 0x846CA68BU

/* A value whose hash is below this is dropped. */
static inline uint32_t dropout_threshold(float rate) {
    return (uint32_t)((double)rate * 0x1p32);
}

/* The source as seen from element (out, in). */
static inline Strided source_at(Strided source, DType dtype, size_t out, size_t in) {
    source.data += (out * source.out_stride + in * source.in_stride) * dtype_size(dtype);
    return source;
}

/* The bytes that one output's weights take. */
size_t matrix_row_size(const Matrix *matrix);

/* Rows `first` onward, where `first` starts a panel. */
static inline Matrix matrix_part(const Matrix *matrix, size_t first, size_t count) {
    char *data = (char *)matrix->data + first * matrix_row_size(matrix);
    return (Matrix){count, matrix->n_in, matrix->dtype, data};
}

/* The epilogue of the part of y that starts at (row, col). */
static inline Epilogue epilogue_at(const Epilogue *whole, size_t row, size_t col) {
    Epilogue part = *whole;
    if (part.bias)
        part.bias += col;
    if (part.residual.data)
        part.residual.data = view_row(part.residual, row) + col;
    return part;
}
