/* The adaptive softmax of Grave et al. (2017): a rare token is chosen by way of its cluster. */
#pragma once

#include "core/ops/op.h"

enum { MOST_CLUSTERS = 8 };

typedef struct {
    size_t n_clusters;
    View tokens[MOST_CLUSTERS]; /* each (rows, the cluster's size) */
    View gates; /* (rows, n_clusters - 1): the later clusters compete with the first one's tokens */
} ClusterLogits;

/* Each token's log-probability, with the clusters side by side. */
View op_cluster_log_softmax(Run *run, const ClusterLogits *logits);
