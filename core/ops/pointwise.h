/* Operations on each value by itself. Two inputs have one shape. */
#pragma once

#include "core/kernels/kernels.h"
#include "core/ops/op.h"

View op_add(Run *run, View a, View b);
View op_multiply(Run *run, View a, View b);
View op_scale(Run *run, View x, float factor);
View op_activate(Run *run, View x, Activation activation);

/* The rows of x that `rows` lists, in that order. */
View op_gather(Run *run, View x, const size_t *rows, size_t n_rows);
