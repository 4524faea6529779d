/*
 * Tokens taken together, such as a word's or a passage's. Attention between groups sums over a
 * group's keys and averages over its queries, so each row still sums to 1.
 */
#pragma once

#include <stdint.h>

#include "core/base/view.h"
#include "core/ops/layout.h"
#include "core/text/text_row.h"

/* One row's. A group's tokens need not be neighbours, and it may have none. */
typedef struct {
    uint32_t *of_token; /* (n_tokens): each one's group. Keys after these stay as they are. */
    size_t n_tokens, n_groups;
    Quotation *labels; /* (n_groups), or NULL. The tokens that are in no other have no text. */
} RowGroups;

typedef struct {
    RowGroups *rows; /* (B); NULL if there are no groups */
    Layout layout;   /* with a group where other layouts have a token */
} Groups;

/* The columns that are left of `n_keys`. A zeroed RowGroups leaves all. */
static inline size_t groups_count_columns(const RowGroups *keys, size_t n_keys) {
    return keys->n_groups + n_keys - keys->n_tokens;
}

/*
 * The row of group `query` from one head's (T, S) weights, with the columns of `keys` merged. It is
 * zero for a group of no tokens. Rows past those of `queries` are in no group; with NULL, all are
 * in this one. `sums` and `line` have room for the columns that are left, and `line` may be the
 * weights' own.
 */
void groups_merge(View weights, const RowGroups *queries, size_t query, const RowGroups *keys,
                  double *sums, float *line);
