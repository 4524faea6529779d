/* Attention weights made small: heads merged, then tokens merged into words, then the top k. */
#pragma once

#include "core/tasks/attention/gather.h"
#include "core/tasks/results.h"

typedef struct {
    HeadMerge heads;
    bool words;
    size_t top_k; /* 0: every key */
} Reduction;

/* Runs of neighbouring tokens. */
typedef struct {
    Layout layout; /* a row for each word */
    Span *tokens;  /* for each word, within its sequence */
} Words;

/*
 * One query's weights, from (T, S) weights of a head: the mean of the rows `queries`, with the keys
 * of each of `n_words` summed.
 */
void reduce_line(View weights, Span queries, const Span *words, size_t n_words, float *line);

/* Writes a line of n weights as `width` results: as they are, or with `keys` the largest ones. */
void reduce_store(const float *line, size_t n, size_t width, float *values, int32_t *keys);

/*
 * The same with `keys`, for one row of a tile, in a time that does not grow with the keys outside
 * it. `line` and `line_keys` are room for tile->n_keys.
 */
void reduce_rank_row(const Tile *tile, const float *weights, size_t width, float *values,
                     int32_t *keys, float *line, int32_t *line_keys);
