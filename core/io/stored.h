/* A tensor as a file stores it: what the readers of safetensors and of PyTorch's files both give.
 */
#pragma once

#include "core/base/arena.h"
#include "core/base/shape.h"
#include "core/base/text.h"

typedef struct {
    const char *name;
    const char *file;       /* the path that holds it, for messages */
    const char *dtype_name; /* as stored: "F32", "I64", ... */
    bool is_float;          /* one of our DTypes. Files also hold counters and masks. */
    DType dtype;
    Shape shape;
    const void *data; /* row-major, little-endian, of any alignment, maybe not finite */
    size_t size;      /* of `data`, in bytes */
    bool is_copy;     /* `data` is on the heap, not in a mapped file */
} StoredTensor;

typedef struct {
    StoredTensor *items;
    size_t count;
} TensorList;

/* Records what is wrong with a file of tensors, and the cure. The macro also yields false. */
void stored_record_damage(Error *error, const char *file, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
#define stored_damaged(...) (stored_record_damage(__VA_ARGS__), error_false())
