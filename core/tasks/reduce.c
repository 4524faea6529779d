#include "core/tasks/reduce.h"

#include <math.h>
#include <string.h>

#include "core/base/size.h"
#include "core/kernels/kernels.h"
#include "core/ops/rank.h"

void reduce_line(View weights, Span queries, const Span *words, size_t n_words, float *line) {
    for (size_t w = 0; w < (words ? n_words : weights.n_cols); w++) {
        Span keys = words ? words[w] : (Span){w, 1};
        double sum = 0;
        for (size_t i = queries.first; i < queries.first + queries.count; i++)
            for (size_t j = keys.first; j < keys.first + keys.count; j++)
                sum += view_row(weights, i)[j];
        line[w] = (float)(sum / (double)queries.count);
    }
}

void reduce_store(const float *line, size_t n, size_t width, float *values, int32_t *keys) {
    if (!keys) {
        memcpy(values, line, n * sizeof *values);
        return;
    }
    rank_top_k(line, n, size_min(n, width), values, keys);
    if (!kernel_all_finite(line, n))
        values[0] = NAN; /* ranking must not hide an overflow */
}
