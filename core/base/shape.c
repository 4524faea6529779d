#include "core/base/shape.h"

#include <stdio.h>
#include <string.h>

#include "core/base/size.h"

size_t shape_count(const Shape *shape) {
    size_t count = 1;
    for (size_t i = 0; i < shape->rank; i++)
        count = size_mul(count, shape->dims[i]);
    return count;
}

bool shape_equal(const Shape *a, const Shape *b) {
    return a->rank == b->rank && memcmp(a->dims, b->dims, a->rank * sizeof *a->dims) == 0;
}

ShapeText shape_text(const Shape *shape) {
    ShapeText out = {"["};
    size_t at = 1;
    for (size_t i = 0; i < shape->rank; i++)
        at += (size_t)snprintf(out.text + at, sizeof out.text - at, i ? ", %zu" : "%zu",
                               shape->dims[i]);
    out.text[at] = ']';
    return out;
}
