#include "core/model/tables.h"

#include "core/model/adaptive.h"
#include "core/ops/arrange.h"
#include "core/ops/pointwise.h"

View token_vectors(Run *run, const Model *model, size_t stack, const int32_t *ids, size_t n) {
    return model->arch.clusters.count ? adaptive_embed(run, model, ids, n)
                                      : op_embed(run, &model->stacks[stack].embedding, ids, n, 0);
}

View input_vectors(Run *run, const Model *model, size_t stack, const Batch *batch) {
    return batch->ids ? token_vectors(run, model, stack, batch->ids, batch->layout.n_tokens)
                      : op_scale(run, batch->embeddings, 1);
}

View type_vectors(Run *run, const Model *model, size_t stack, const Batch *batch) {
    size_t n = batch->layout.n_tokens;
    const int32_t *types = batch->type_ids;
    if (model->arch.types_are_tokens && types)
        return token_vectors(run, model, stack, types, n);
    if (model->arch.n_token_types == 0)
        return (View){0};
    types = types ? types : ARENA_NEW(&run->scratch, int32_t, n);
    return op_embed(run, &model->stacks[stack].token_types, types, n, 0);
}

/* Position p stands in row p / width and column p % width, and joins the vectors of the two. */
static View axial_vectors(Run *run, const Matrix grid[2], const int32_t *positions, size_t n) {
    int32_t width = (int32_t)grid[1].n_out;
    int32_t *rows = arena_alloc(&run->scratch, n, sizeof *rows);
    int32_t *columns = arena_alloc(&run->scratch, n, sizeof *columns);
    for (size_t i = 0; columns && i < n; i++) {
        rows[i] = positions[i] / width;
        columns[i] = positions[i] % width;
    }
    View by_row = op_embed(run, &grid[0], rows, n, 0);
    return op_concatenate(run, by_row, op_embed(run, &grid[1], columns, n, 0));
}

View position_vectors(Run *run, const Model *model, size_t stack, const int32_t *positions,
                      size_t n) {
    const Arch *arch = &model->arch;
    switch (arch->positions.is_stored ? POSITIONS_LEARNED : arch->positions.kind) {
    case POSITIONS_LEARNED:
        return op_embed(run, &model->stacks[stack].positions, positions, n, arch->positions.offset);
    case POSITIONS_SINUSOIDAL:
        return op_sinusoid(run, arch->positions.sinusoid, positions, n, arch->d_model);
    case POSITIONS_AXIAL:
        return axial_vectors(run, model->stacks[stack].grid, positions, n);
    default:
        return (View){0};
    }
}

View unembed(Run *run, const Model *model, View x, Ids outputs) {
    if (adaptive_has_head(&model->arch)) { /* which needs all of a row's logits for any one */
        View all = adaptive_log_softmax(run, model, x);
        return outputs.items ? op_pick_columns(run, all, outputs.items, outputs.count) : all;
    }
    const Linear *all = &model->head.out;
    if (!outputs.items)
        return op_linear(run, all, x);
    Linear some = linear_pick(run, all, outputs.items, outputs.count);
    return op_linear(run, &some, x);
}
