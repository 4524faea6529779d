/* The shape and element type of a dense, row-major tensor. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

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

typedef enum { DTYPE_F32, DTYPE_F16, DTYPE_BF16 } DType;

static inline size_t dtype_size(DType dtype) {
    return dtype == DTYPE_F32 ? 4 : 2;
}
