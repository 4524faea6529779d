#include "core/tasks/attention/reduce.h"

#include <math.h>
#include <string.h>

#include "core/base/size.h"
#include "core/kernels/kernels.h"
#include "core/ops/rank.h"

void reduce_store(const float *line, size_t n, size_t width, float *values, int32_t *keys) {
    if (!keys) {
        memcpy(values, line, n * sizeof *values);
        return;
    }
    rank_top_k(line, n, size_min(n, width), values, keys);
    if (!kernels.all_finite(line, n))
        values[0] = NAN; /* ranking must not hide an overflow */
}

/* Lists the tile's keys and the first `n_zeros` others, in order. Returns how many they are. */
static size_t add_zeros(const Tile *tile, const float *weights, size_t n_zeros, float *line,
                        int32_t *line_keys) {
    size_t n = 0;
    for (size_t j = 0, key = 0; j <= tile->keys.count; j++, key++) {
        size_t next = j < tile->keys.count ? tile_key(tile, j) : tile->n_keys;
        for (; key < next && n_zeros > 0; n_zeros--) {
            line[n] = 0;
            line_keys[n++] = (int32_t)key++;
        }
        if (j < tile->keys.count) {
            line[n] = weights[j];
            line_keys[n++] = (int32_t)(key = next);
        }
    }
    return n;
}

void reduce_rank_row(const Tile *tile, const float *weights, size_t width, float *values,
                     int32_t *keys, float *line, int32_t *line_keys) {
    size_t k = size_min(width, tile->n_keys);
    if (tile->keys.count >= k) {
        reduce_store(weights, tile->keys.count, k, values, keys);
        for (size_t i = 0; i < k; i++)
            keys[i] = (int32_t)tile_key(tile, (size_t)keys[i]);
        if (values[k - 1] > 0)
            return;
    }
    /* The zeros outside the tile compete too, and of equals the earlier wins. */
    reduce_store(line, add_zeros(tile, weights, k, line, line_keys), k, values, keys);
    for (size_t i = 0; i < k; i++)
        keys[i] = line_keys[keys[i]];
}
