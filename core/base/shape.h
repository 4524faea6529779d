/* The shape of a dense, row-major tensor, and the formats of its values. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { SHAPE_MAX_RANK = 8 };

typedef struct {
    size_t rank;
    size_t dims[SHAPE_MAX_RANK];
} Shape;

/* SHAPE(2, 3) is a Shape of rank 2. */
#define SHAPE(...) ((Shape){sizeof((size_t[]){__VA_ARGS__}) / sizeof(size_t), {__VA_ARGS__}})

/* The number of elements; SIZE_MAX if that overflows. */
size_t shape_count(const Shape *shape);
bool shape_equal(const Shape *a, const Shape *b);

/* "[2, 3]", for messages: `printf("%s", shape_text(&shape).text)`. */
typedef struct {
    char text[SHAPE_MAX_RANK * 22 + 3];
} ShapeText;
ShapeText shape_text(const Shape *shape);

/*
 * The formats in which weights are kept. core/kernels/table.h gives each its kernels. Only a Matrix
 * can be int8, and it has scales besides its values: see core/kernels/int8.h.
 */
typedef enum { DTYPE_F32, DTYPE_F16, DTYPE_BF16, DTYPE_INT8 } DType;

static const struct {
    const char *name;       /* as in a safetensors file */
    size_t size;            /* of a value, in bytes */
    uint64_t exponent_bits; /* of the values that fill 64 bits: all are set in NaN and infinity */
} DTYPE_TRAITS[] = {
    [DTYPE_F32] = {"F32", 4, 0x7F8000007F800000},
    [DTYPE_F16] = {"F16", 2, 0x7C007C007C007C00},
    [DTYPE_BF16] = {"BF16", 2, 0x7F807F807F807F80},
    [DTYPE_INT8] = {"I8", 1},
};
enum { N_FLOAT_DTYPES = DTYPE_INT8 };

static inline size_t dtype_size(DType dtype) {
    return DTYPE_TRAITS[dtype].size;
}
