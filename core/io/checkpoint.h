/* The named tensors of a model's folder: model.safetensors, or the shards that its index lists. */
#pragma once

#include "core/base/error.h"
#include "core/base/shape.h"

typedef struct {
    const char *name;
    const char *file;       /* the path that holds it, for messages */
    const char *dtype_name; /* as stored: "F32", "I64", ... */
    bool is_float;          /* one of our DTypes. Files also hold counters and masks. */
    DType dtype;
    Shape shape;
    const void *data; /* little-endian, of any alignment, not known to be finite */
} StoredTensor;

typedef struct Checkpoint Checkpoint;

/* Maps the files and checks their headers whole. A folder with only a pickle is told the cure. */
Checkpoint *checkpoint_open(const char *folder, Error *error);
void checkpoint_close(Checkpoint *checkpoint); /* accepts NULL */

/* Every tensor, sorted by name with strcmp. Valid until the checkpoint is closed. */
const StoredTensor *checkpoint_tensors(const Checkpoint *checkpoint, size_t *n_tensors);

/* Drops a tensor's pages from this process, so that a copy of it is not counted twice. */
void checkpoint_evict(const StoredTensor *tensor);
