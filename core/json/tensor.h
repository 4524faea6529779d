/*
 * Tensors in requests: nested lists, or {"dtype", "shape", "data"} with base64 data. Either becomes
 * float32 with every value checked, so no NaN enters a pass.
 */
#pragma once

#include "core/base/shape.h"
#include "core/base/view.h"
#include "core/json/field_path.h"

typedef struct {
    Shape shape; /* no axis is 0; a bare number has rank 0 */
    float *data; /* in run->kept; NULL if the field is absent */
} Tensor;

typedef enum {
    TENSOR_NUMBERS, /* finite in float32 */
    TENSOR_FLAGS,   /* true, false, 0 or 1 */
    TENSOR_BIAS,    /* numbers, and null or "-inf" */
} TensorKind;

bool tensor_read(Run *run, const FieldPath *path, const json_t *value, TensorKind kind,
                 Tensor *tensor);

/* Says that the tensor's shape is not what `format` describes, and yields false. */
void tensor_record_shape(Run *run, const FieldPath *path, const Tensor *tensor, const char *format,
                         ...) __attribute__((format(printf, 4, 5)));
#define tensor_refuse_shape(...) (tensor_record_shape(__VA_ARGS__), error_false())

static inline size_t tensor_width(const Tensor *tensor) {
    return tensor->shape.rank ? tensor->shape.dims[tensor->shape.rank - 1] : 1;
}

/* With every axis but the last folded into rows. */
static inline View tensor_view(const Tensor *tensor) {
    return view_of(tensor->data, shape_count(&tensor->shape) / tensor_width(tensor),
                   tensor_width(tensor));
}
