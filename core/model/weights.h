/*
 * Giving a model its parameters: from stored tensors, from a seed, or from both. A table of rows
 * says under which name, and in what arrangement, each role is stored. Every shape is checked
 * before it costs memory, and each matrix is packed once for the kernels that will multiply by it.
 */
#pragma once

#include "core/io/checkpoint.h"
#include "core/model/params.h"

/* The flags of a TensorRow: how a tensor is stored, and for which models the row holds. */
enum {
    STORED_TRANSPOSED = 1 << 0, /* as (in, out) */
    STORED_FUSED = 1 << 1, /* Q, K and V, or the gate and up, follow each other in one tensor */
    ONLY_FIRST_STACK = 1 << 2,
    ONLY_SECOND_STACK = 1 << 3,
    ONLY_BIAS = 1 << 4, /* for a name with no `*`, which otherwise is a weight's */
    ONLY_IF_TIED = 1 << 5,
    ONLY_IF_GATED = 1 << 6,
    ONLY_IF_UNGATED = 1 << 7,
    ONLY_IF_HASHED = 1 << 8, /* the layer's attention is LSH */
    ONLY_IF_UNHASHED = 1 << 9,
    STORED_ON_GRID = 1 << 10, /* as (rows, 1, width) or (1, columns, width) */
    STORED_BY_HEAD = 1 << 11, /* a vector, as (heads, d_head) */
    ONLY_IF_SHARED = 1 << 12,
    STORED_INTERLEAVED = 1 << 13, /* fused, and head by head: its Q, its K, its V */
};

/*
 * Where a role is stored. In `name`, `#` is the layer, `@` is "encoder" or "decoder", and `*` is
 * "weight" or "bias" (or the older "gamma" or "beta"). A role's rows are tried in order.
 */
typedef struct {
    Role role;
    const char *name;
    unsigned flags;
} TensorRow;

/* Stored tensors, with the rows that say which parameter each one is. */
typedef struct {
    const StoredTensor *tensors; /* sorted by name */
    size_t n_tensors;
    const TensorRow *tables[2]; /* each ends with ROLE_END; the second may be NULL */
    const char *prefixes[3];    /* names are tried bare, then after each; any may be NULL */
    bool is_exact;              /* a tensor that is no parameter is an error */
    bool *is_used;              /* if not NULL, loading marks here the tensors that it takes */

    /* If set, gives the tensor itself, or in run->scratch its changed values; NULL on failure. */
    const StoredTensor *(*adapt)(Run *run, const void *adapter, const StoredTensor *tensor,
                                 bool is_transposed);
    const void *adapter;
} WeightSource;

/* The tensor that holds a parameter, or NULL. Only its role, stack, layer and is_bias matter. */
const StoredTensor *weights_find(const WeightSource *source, const Arch *arch, const Param *param);

/* Value (i, j) of a parameter is value `first + i * row_stride + j * col_stride` of this tensor. */
typedef struct {
    char name[160];
    Shape shape;
    size_t first, row_stride, col_stride;
} WeightSlice;

/* Where the first row for a parameter puts it. False if the table has none. */
bool weights_locate(const TensorRow *table, const Arch *arch, const Param *param,
                    WeightSlice *slice);

/* Fills the model from a checkpoint, which must hold every parameter. */
bool weights_load(Run *run, Arena *arena, Model *model, const WeightSource *source);

/* Adds parameters from outside the architecture to a loaded model, and to its count and hash. */
bool weights_load_more(Run *run, Model *model, const WeightSource *source, const Param *params,
                       size_t n_params);

/*
 * Fills the model with what PyTorch draws from this seed, and replaces what `source` holds. Each of
 * its tensors must be a parameter. An error's param is then "weights." and the tensor's name.
 */
bool weights_seed(Run *run, Arena *arena, Model *model, uint32_t seed, const WeightSource *source);
