#include "core/model/adaptive.h"

#include "core/ops/arrange.h"

Span adaptive_ids(const Arch *arch, size_t cluster) {
    const size_t *firsts = arch->clusters.firsts;
    size_t end = cluster + 1 < arch->clusters.count ? firsts[cluster + 1] : arch->vocab_size;
    return (Span){firsts[cluster], end > firsts[cluster] ? end - firsts[cluster] : 0};
}

size_t adaptive_width(const Arch *arch, size_t cluster) {
    size_t width = arch->clusters.d_first;
    for (size_t i = 0; i < cluster; i++)
        width /= arch->clusters.divisor;
    return width;
}

bool adaptive_check(const Arch *arch, Error *error) {
    for (size_t i = 0; i < arch->clusters.count; i++) {
        if (adaptive_ids(arch, i).count == 0)
            return error_invalid(error, "invalid_config", NULL,
                                 "Cluster %zu of the vocabulary is empty. Its cutoffs must be "
                                 "rising integers, above 0 and below %zu.",
                                 i, arch->vocab_size);
        if (adaptive_width(arch, i) == 0)
            return error_invalid(error, "invalid_config", NULL,
                                 "Dividing a width of %zu by %zu for each cluster leaves nothing "
                                 "for cluster %zu. Correct one of the two.",
                                 arch->clusters.d_first, arch->clusters.divisor, i);
    }
    return true;
}

/* Vectors of the model's own width may go without a projection. */
static View project(Run *run, const Linear *linear, View x) {
    return linear->weight.data ? op_linear(run, linear, x) : x;
}

/* y W, where project gives x W^T. */
static View project_back(Run *run, const Linear *linear, View y) {
    const Matrix *weight = &linear->weight;
    Linear back = {{weight->n_in, weight->n_out, weight->dtype}};
    if (weight->data &&
        (back.weight.data = arena_alloc(&run->scratch, matrix_size(&back.weight), 1)))
        matrix_transpose(run->options.pool, weight, &back.weight);
    return project(run, &back, y);
}

/* (n, D) for n tokens of one cluster, counted from its first. */
typedef View ClusterLookup(Run *run, const Model *model, size_t c, const int32_t *ids, size_t n);

static View inputs_of(Run *run, const Model *model, size_t c, const int32_t *ids, size_t n) {
    const Linear *up = &model->clusters[model->arch.clusters.divisor > 1 ? c : 0].up;
    return project(run, up, op_embed(run, &model->clusters[c].table, ids, n, 0));
}

static View outputs_of(Run *run, const Model *model, size_t c, const int32_t *ids, size_t n) {
    const Cluster *cluster = &model->clusters[c];
    return project_back(run, &cluster->down, op_embed(run, &cluster->out.weight, ids, n, 0));
}

static View look_up(Run *run, const Model *model, ClusterLookup *lookup, const int32_t *ids,
                    size_t n) {
    const Arch *arch = &model->arch;
    int32_t *sorted = ARENA_NEW(&run->scratch, int32_t, n); /* by cluster, and within it */
    size_t *ranks = ARENA_NEW(&run->scratch, size_t, n);    /* of each token among those */
    View parts[MOST_CLUSTERS];
    size_t n_parts = 0;
    for (size_t c = 0, n_sorted = 0; ranks && c < arch->clusters.count; c++) {
        Span own = adaptive_ids(arch, c);
        size_t first = n_sorted;
        for (size_t i = 0; i < n; i++) {
            if ((size_t)ids[i] - own.first < own.count) {
                ranks[i] = n_sorted;
                sorted[n_sorted++] = ids[i] - (int32_t)own.first;
            }
        }
        if (n_sorted > first)
            parts[n_parts++] = lookup(run, model, c, sorted + first, n_sorted - first);
    }
    return op_join(run, parts, n_parts, ranks, n);
}

View adaptive_embed(Run *run, const Model *model, const int32_t *ids, size_t n) {
    return look_up(run, model, inputs_of, ids, n);
}

View adaptive_output_vectors(Run *run, const Model *model, const int32_t *ids, size_t n) {
    return look_up(run, model, outputs_of, ids, n);
}

View adaptive_gate_vectors(Run *run, const Model *model, const int32_t *gates, size_t n) {
    View narrow = op_embed(run, &model->cluster_gates.weight, gates, n, 0);
    return project_back(run, &model->clusters[0].down, narrow);
}

View adaptive_output_bias(Run *run, const Model *model) {
    View bias = op_result(run, 1, model->arch.vocab_size);
    for (size_t c = 0; c < model->arch.clusters.count; c++) {
        Span own = adaptive_ids(&model->arch, c);
        op_copy(run, view_of(model->clusters[c].out.bias, 1, own.count),
                view_cols(bias, own.first, own.count));
    }
    return bias;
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
