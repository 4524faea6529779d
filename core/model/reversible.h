/*
 * Reformer's residual: two streams, each of which a sublayer reads while it adds to the other.
 *
 *     first += attention(second)        second += feed_forward(first)
 *
 * So a layer's inputs follow from its outputs by subtracting. Under a tape no activation is kept:
 * the way back computes each layer again, and memory does not grow with depth.
 */
#pragma once

#include "core/model/block.h"

/* All the layers, with both streams starting as x. Returns them side by side, (tokens, 2 * D). */
View reversible_forward(Step *step, View x);
