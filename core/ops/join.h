/* Putting rows together from several places, and picking columns. */
#pragma once

#include <stdint.h>

#include "core/ops/op.h"

/* The rows that `rows` lists, in that order, counting through `parts`, which have one width. */
View op_join(Run *run, const View *parts, size_t n_parts, const size_t *rows, size_t n_rows);

/* The same for a single part. */
View op_gather(Run *run, View x, const size_t *rows, size_t n_rows);

/* The columns of x that `columns` lists, in that order. */
View op_pick_columns(Run *run, View x, const int32_t *columns, size_t n_columns);
