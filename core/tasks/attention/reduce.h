/* Attention weights made small: heads merged, then layers, then tokens, and then the top k. */
#pragma once

#include "core/tasks/attention/gather.h"
#include "core/tasks/attention/groups.h"
#include "core/tasks/results.h"

typedef struct {
    Merging heads, layers;
    bool merges_tokens; /* into words, or other groups */
    size_t top_k;       /* 0: every key */
} Reduction;

/* Writes a line of n weights as `width` results: as they are, or with `keys` the largest ones. */
void reduce_store(const float *line, size_t n, size_t width, float *values, int32_t *keys);

/*
 * The same with `keys`, for one row of a tile, in a time that does not grow with the keys outside
 * it. `line` and `line_keys` are room for tile->n_keys.
 */
void reduce_rank_row(const Tile *tile, const float *weights, size_t width, float *values,
                     int32_t *keys, float *line, int32_t *line_keys);
