/* Operations that move values and change none. */
#pragma once

#include <stdint.h>

#include "core/ops/op.h"

/* Each row of a, followed by that of b. */
View op_concatenate(Run *run, View a, View b);

/* The values of x, whose rows must lie end to end, in rows of another width. Nothing is copied. */
View op_reshape(Run *run, View x, size_t n_cols);

/* The rows that `rows` lists, in that order, counting through `parts`, which have one width. */
View op_join(Run *run, const View *parts, size_t n_parts, const size_t *rows, size_t n_rows);

/* The same for a single part. */
View op_gather(Run *run, View x, const size_t *rows, size_t n_rows);

/* The columns of x that `columns` lists, in that order. */
View op_pick_columns(Run *run, View x, const int32_t *columns, size_t n_columns);
