/* Adaptive embeddings and softmax: the rarer a cluster of tokens, the narrower its vectors. */
#pragma once

#include "core/model/model.h"

/* (n, D) for ids within the vocabulary. */
View adaptive_embed(Run *run, const Model *model, const int32_t *ids, size_t n);

/* (rows, D) to log-probabilities, (rows, V). */
View adaptive_log_softmax(Run *run, const Model *model, View x);
