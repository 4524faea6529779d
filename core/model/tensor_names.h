/*
 * Where a checkpoint keeps a parameter: under which name, and in which part of that tensor. A
 * family's table says so in a few rows, which stand for many layers and spellings.
 */
#pragma once

#include "core/model/weights.h"

typedef struct {
    char text[160];
} TensorName;

typedef struct {
    const StoredTensor *tensor; /* NULL if it is not stored */
    const TensorRow *row;       /* the one that matched, else the first that could have, or NULL */
} TensorMatch;

TensorMatch tensor_find(const WeightSource *source, const Arch *arch, const Param *param);

/* The usual spelling, with no prefix. */
TensorName tensor_name(const TensorRow *row, const Arch *arch, const Param *param);

/* All but the name. Of an interleaved tensor, only the shape holds. */
WeightSlice tensor_slice(const TensorRow *row, const Arch *arch, const Param *param);

/* An interleaved tensor has a parameter's rows in a piece for each head. Joins them in scratch. */
const char *tensor_gather_heads(Run *run, const Arch *arch, const Param *param,
                                const StoredTensor *tensor);
