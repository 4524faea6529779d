/* The safetensors format: an 8-byte length, a JSON header of that length, then the data. */
#pragma once

#include "core/base/arena.h"
#include "core/base/text.h"
#include "core/io/checkpoint.h"

typedef struct {
    StoredTensor *items;
    size_t count;
} TensorList;

/*
 * Checks that the header is well formed and that its tensors cover the data exactly. The list, in
 * the order of the data, lives in `arena` and points into `bytes` and at `file`, which is the name
 * for messages. A failure is recorded in the arena's error.
 */
bool safetensors_parse(Text bytes, const char *file, Arena *arena, TensorList *tensors);
