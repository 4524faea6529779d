/* Looking vectors up in a table, by token, position or type. */
#pragma once

#include <stdint.h>

#include "core/kernels/matrix.h"
#include "core/ops/op.h"

/* Row `ids[i] + offset` of the table for each of `n` ids, which the caller has checked. */
View op_embed(Run *run, const Matrix *table, const int32_t *ids, size_t n, size_t offset);
