/* Operations that move values and change none. */
#pragma once

#include "core/ops/op.h"

/* Each row of a, followed by that of b. */
View op_concatenate(Run *run, View a, View b);

/* The values of x, whose rows must lie end to end, in rows of another width. Nothing is copied. */
View op_reshape(Run *run, View x, size_t n_cols);
