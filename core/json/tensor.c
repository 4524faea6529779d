#include "core/json/tensor.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "core/base/size.h"
#include "core/json/base64.h"
#include "core/json/fields.h"
#include "core/kernels/kernels.h"

static const char *const EXPECTED[] = {
    [TENSOR_NUMBERS] = "a number that float32 can hold, within 3.4e38 of zero",
    [TENSOR_FLAGS] = "true, false, 0 or 1. Values to add to the scores belong in `bias`",
    [TENSOR_BIAS] = "a number that float32 can hold, or null or \"-inf\" to block",
};

static bool is_allowed(TensorKind kind, float value) {
    if (kind == TENSOR_FLAGS)
        return value == 0 || value == 1;
    return isfinite(value) || (kind == TENSOR_BIAS && value == -INFINITY);
}

/* NaN if the value is not one of this kind. */
static float element_of(const json_t *value, TensorKind kind) {
    /* Anything nearer to zero than this rounds to a finite float32. */
    const double beyond_float = 0x1.ffffffp127;
    if (json_is_number(value)) {
        double number = json_number_value(value);
        bool fits = kind == TENSOR_FLAGS ? number == 0 || number == 1 : fabs(number) < beyond_float;
        return fits ? (float)number : NAN;
    }
    if (kind == TENSOR_FLAGS && json_is_boolean(value))
        return json_is_true(value);
    bool blocks = json_is_null(value) ||
                  (json_string_length(value) == 4 && !strcmp(json_string_value(value), "-inf"));
    return kind == TENSOR_BIAS && blocks ? -INFINITY : NAN;
}

/* With a NULL cursor it only checks the nesting, so that no memory is spent on a false shape. */
static bool read_nested(Run *run, const FieldPath *path, const json_t *value, TensorKind kind,
                        const Shape *shape, size_t axis, float **cursor) {
    if (axis == shape->rank) {
        if (!cursor)
            return true;
        float element = *(*cursor)++ = element_of(value, kind);
        return !isnan(element) ||
               field_refuse_value(run, path,
                                  json_is_number(value) ? "out_of_range" : "invalid_type", value,
                                  EXPECTED[kind]);
    }
    if (!json_is_array(value))
        return field_refuse_value(run, path, "ragged_tensor", value, "a list, like the first");
    if (json_array_size(value) != shape->dims[axis])
        return field_refuse(run, path, "ragged_tensor",
                            "has %s, but the first list at this depth has %zu. A tensor's "
                            "rows must be of one length.",
                            counted(json_array_size(value), "item").text, shape->dims[axis]);
    for (size_t i = 0; i < shape->dims[axis]; i++)
        if (!run_continue_at(run, i) ||
            !read_nested(run, PATH_ITEM(path, i), json_array_get(value, i), kind, shape, axis + 1,
                         cursor))
            return false;
    return true;
}

static bool read_lists(Run *run, const FieldPath *path, const json_t *value, TensorKind kind,
                       Tensor *tensor) {
    Shape *shape = &tensor->shape;
    for (const json_t *first = value; json_is_array(first); first = json_array_get(first, 0)) {
        if (json_array_size(first) == 0)
            return field_refuse(
                run, path, "empty_input",
                "has an empty list. Every axis of a tensor needs at least one item.");
        if (shape->rank == SHAPE_MAX_RANK)
            return field_refuse(run, path, "shape_mismatch",
                                "has more than %d axes. Look for extra brackets.", SHAPE_MAX_RANK);
        shape->dims[shape->rank++] = json_array_size(first);
    }
    if (!read_nested(run, path, value, kind, shape, 0, NULL))
        return false;
    float *cursor = tensor->data = arena_alloc(&run->kept, shape_count(shape), sizeof *cursor);
    return cursor && read_nested(run, path, value, kind, shape, 0, &cursor);
}

typedef struct {
    int dtype;
    Indices shape;
    const char *data;
} Packed;

const char *const DTYPE_NAMES[] = {"f32", "f16", NULL};

const Field PACKED_TENSOR_FIELDS[] = {
    {"dtype", FIELD_CHOICE, offsetof(Packed, dtype), "The type of each value.",
     .choices = DTYPE_NAMES, .is_required = true},
    {"shape", FIELD_INTEGERS, offsetof(Packed, shape), "The size of each axis.", .min = 1,
     .max = INT32_MAX, .is_required = true},
    {"data", FIELD_STRING, offsetof(Packed, data),
     "Base64 of the values, little-endian and row-major.", .is_required = true},
    {0},
};

static bool read_packed(Run *run, const FieldPath *path, const json_t *value, TensorKind kind,
                        Tensor *tensor) {
    Packed packed;
    if (!fields_read(run, path, value, PACKED_TENSOR_FIELDS, &packed))
        return false;
    if (packed.shape.count > SHAPE_MAX_RANK)
        return field_refuse(run, PATH_KEY(path, "shape"), "shape_mismatch",
                            "has more than %d axes.", SHAPE_MAX_RANK);
    for (size_t i = 0; i < packed.shape.count; i++)
        tensor->shape.dims[tensor->shape.rank++] = (size_t)packed.shape.items[i];

    Text text = text_of(packed.data);
    size_t n_bytes, count = shape_count(&tensor->shape);
    size_t n_needed = size_mul(count, dtype_size((DType)packed.dtype));
    uint8_t *bytes = arena_alloc(&run->scratch, text.size, 1);
    if (!bytes)
        return false;
    if (!base64_decode(text, bytes, &n_bytes))
        return field_refuse(run, PATH_KEY(path, "data"), "invalid_base64",
                            "is not base64: look at character %zu.", n_bytes);
    if (n_bytes != n_needed)
        return field_refuse(
            run, PATH_KEY(path, "data"), "shape_mismatch",
            "holds %s, but shape %s in %s takes %zu. Check the shape and the dtype.",
            counted(n_bytes, "byte").text, shape_text(&tensor->shape).text,
            DTYPE_NAMES[packed.dtype], n_needed);
    if (!(tensor->data = arena_alloc(&run->kept, count, sizeof(float))))
        return false;
    kernel_widen((DType)packed.dtype, bytes, tensor->data, count);
    for (size_t i = 0; i < count; i++)
        if (!is_allowed(kind, tensor->data[i]))
            return field_refuse(run, PATH_KEY(path, "data"), "out_of_range",
                                "has %g as value %zu, which must be %s.", (double)tensor->data[i],
                                i, EXPECTED[kind]);
    return true;
}

bool tensor_read(Run *run, const FieldPath *path, const json_t *value, TensorKind kind,
                 Tensor *tensor) {
    *tensor = (Tensor){0};
    ArenaMark mark = arena_mark(&run->scratch);
    bool ok = (json_is_object(value) ? read_packed : read_lists)(run, path, value, kind, tensor);
    arena_release(&run->scratch, mark);
    return ok;
}

void tensor_record_shape(Run *run, const FieldPath *path, const Tensor *tensor, const char *format,
                         ...) {
    char expected[sizeof run->error.message];
    va_list args;
    va_start(args, format);
    vsnprintf(expected, sizeof expected, format, args);
    va_end(args);
    field_error(run, path, "shape_mismatch", "has shape %s, but must be %s.",
                shape_text(&tensor->shape).text, expected);
}
