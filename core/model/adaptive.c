#include "core/model/adaptive.h"

#include "core/ops/arrange.h"
#include "core/ops/clusters.h"
#include "core/ops/embed.h"
#include "core/ops/pointwise.h"

/* Vectors of the model's own width may go without a projection. */
static View project(Run *run, const Linear *linear, View x) {
    return linear->weight.data ? op_linear(run, linear, x) : x;
}

View adaptive_embed(Run *run, const Model *model, const int32_t *ids, size_t n) {
    const Arch *arch = &model->arch;
    int32_t *sorted = ARENA_NEW(&run->scratch, int32_t, n); /* by cluster, and within it */
    size_t *places = ARENA_NEW(&run->scratch, size_t, n);   /* of each token among those */
    View parts[MOST_CLUSTERS];
    size_t n_parts = 0;
    for (size_t c = 0, n_sorted = 0; places && c < arch->clusters.count; c++) {
        Span own = arch_cluster(arch, c);
        size_t first = n_sorted;
        for (size_t i = 0; i < n; i++) {
            if ((size_t)ids[i] - own.first < own.count) {
                places[i] = n_sorted;
                sorted[n_sorted++] = ids[i] - (int32_t)own.first;
            }
        }
        if (n_sorted == first)
            continue;
        View rows = op_embed(run, &model->clusters[c].table, sorted + first, n_sorted - first, 0);
        parts[n_parts++] =
            project(run, &model->clusters[arch->clusters.divisor > 1 ? c : 0].up, rows);
    }
    return op_join(run, parts, n_parts, places, n);
}

View adaptive_log_softmax(Run *run, const Model *model, View x) {
    ClusterLogits logits = {.n_clusters = model->arch.clusters.count};
    for (size_t c = 0; c < logits.n_clusters; c++) {
        View narrow = project(run, &model->clusters[c].down, x);
        logits.tokens[c] = op_linear(run, &model->clusters[c].out, narrow);
        if (c == 0 && logits.n_clusters > 1)
            logits.gates = op_linear(run, &model->cluster_gates, narrow);
    }
    return op_cluster_log_softmax(run, &logits);
}
