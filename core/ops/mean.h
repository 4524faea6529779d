/* The mean of each sequence's tokens, for a head that classifies a row by all of them. */
#pragma once

#include "core/ops/layout.h"
#include "core/ops/op.h"

/* (tokens, D) to (sequences, D). Padding, if `is_padding` is not NULL, is left out. */
View op_mean(Run *run, View x, const Layout *layout, const bool *is_padding);
