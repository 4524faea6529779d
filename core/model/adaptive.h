/*
 * Adaptive embeddings and softmax (Baevski and Auli, 2019). A large vocabulary is sorted by
 * frequency and cut into clusters, and the rarer a cluster's tokens, the narrower their vectors.
 */
#pragma once

#include "core/model/model.h"
#include "core/ops/layout.h"

static inline bool adaptive_has_head(const Arch *arch) {
    return arch->clusters.count > 0 && arch->head.kind == HEAD_VOCABULARY;
}

/* A cluster's ids, and the width of their vectors. */
Span adaptive_ids(const Arch *arch, size_t cluster);
size_t adaptive_width(const Arch *arch, size_t cluster);

/* Refuses a cluster with no tokens or no width. */
bool adaptive_check(const Arch *arch, Error *error);

/* (n, D) for ids within the vocabulary. */
View adaptive_embed(Run *run, const Model *model, const int32_t *ids, size_t n);

/*
 * The softmax's weights as a plain head would hold them, for reading: (n, D) for some tokens or
 * some of the later clusters' gates, and (1, V) for the tokens' biases.
 */
View adaptive_output_vectors(Run *run, const Model *model, const int32_t *ids, size_t n);
View adaptive_gate_vectors(Run *run, const Model *model, const int32_t *gates, size_t n);
View adaptive_output_bias(Run *run, const Model *model);

/* (rows, D) to log-probabilities, (rows, V). */
View adaptive_log_softmax(Run *run, const Model *model, View x);
