/* From the names that /v1/weights is given, such as `layers.*.attn.w_q`, to a model's parameters.
 */
#pragma once

#include "api/request/call.h"
#include "core/model/named_weights.h"

/*
 * For each of `all`, whether one of `names` matches it, in run->scratch; NULL on failure. A `*` for
 * the layer keeps to `layers`, which are checked here as `select.layers`.
 */
const bool *weight_names_find(Call *call, const Arch *arch, NamedWeights all, Texts names,
                              Indices layers);

/* A weight's name with `*` for its layer, if it is in one. */
typedef struct {
    char text[sizeof((NamedWeight){0}.name)];
} WeightPattern;
WeightPattern weight_names_any_layer(const NamedWeight *weight);
