#include "core/tasks/attention/groups.h"

void groups_merge(View weights, const RowGroups *queries, size_t query, const RowGroups *keys,
                  double *sums, float *line) {
    size_t n_columns = groups_count_columns(keys, weights.n_cols), n_queries = 0;
    memset(sums, 0, n_columns * sizeof *sums);
    for (size_t i = 0; i < (queries ? queries->n_tokens : weights.n_rows); i++) {
        if (queries && queries->of_token[i] != query)
            continue;
        const float *row = view_row(weights, i);
        for (size_t j = 0; j < keys->n_tokens; j++)
            sums[keys->of_token[j]] += row[j];
        for (size_t j = keys->n_tokens; j < weights.n_cols; j++)
            sums[groups_count_columns(keys, j)] += row[j];
        n_queries++;
    }
    for (size_t j = 0; j < n_columns; j++)
        line[j] = n_queries ? (float)(sums[j] / (double)n_queries) : 0;
}
