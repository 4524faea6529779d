#include "core/model/stack.h"

#include <math.h>

#include "core/base/size.h"
#include "core/model/adaptive.h"
#include "core/model/reversible.h"
#include "core/ops/arrange.h"
#include "core/ops/embed.h"

View stack_look_up(Run *run, const Model *model, size_t stack, const int32_t *ids, size_t n) {
    return model->arch.clusters.count ? adaptive_embed(run, model, ids, n)
                                      : op_embed(run, &model->stacks[stack].embedding, ids, n, 0);
}

static View embed_tokens(const Step *step) {
    const Batch *batch = step->pass->batch;
    float scale = step->arch->scales_embeddings ? sqrtf((float)step->arch->d_model) : 1;
    if (!batch->ids)
        return op_scale(step->run, batch->embeddings, scale); /* a copy, which edits may change */
    View x = stack_look_up(step->run, step->pass->model, step->pass->stack, batch->ids,
                           batch->layout.n_tokens);
    return scale == 1 ? x : op_scale(step->run, x, scale);
}

/* Position p stands in row p / width and column p % width, and joins the vectors of the two. */
static View embed_on_grid(const Step *step, const Stack *stack, const int32_t *positions) {
    Run *run = step->run;
    size_t n = step->layout->n_tokens;
    int32_t width = (int32_t)step->arch->positions.grid.lengths[1];
    int32_t *rows = arena_alloc(&run->scratch, n, sizeof *rows);
    int32_t *columns = arena_alloc(&run->scratch, n, sizeof *columns);
    for (size_t i = 0; columns && i < n; i++) {
        rows[i] = positions[i] / width;
        columns[i] = positions[i] % width;
    }
    View by_row = op_embed(run, &stack->grid[0], rows, n, 0);
    return op_concatenate(run, by_row, op_embed(run, &stack->grid[1], columns, n, 0));
}

static View embed(const Step *step, const Stack *stack, const int32_t *positions) {
    Run *run = step->run;
    const Arch *arch = step->arch;
    size_t n = step->layout->n_tokens;
    View x = block_hook(step, POINT_EMBED, embed_tokens(step));
    const int32_t *types = step->pass->batch->type_ids;
    if (arch->n_token_types && !types)
        types = ARENA_NEW(&run->scratch, int32_t, n);
    if (types && (arch->n_token_types || arch->types_are_tokens))
        x = op_add(run, x,
                   op_embed(run, arch->types_are_tokens ? &stack->embedding : &stack->token_types,
                            types, n, 0));
    View places = {0};
    if (arch->positions.kind == POSITIONS_LEARNED)
        places = op_embed(run, &stack->positions, positions, n, arch->positions.offset);
    else if (arch->positions.kind == POSITIONS_SINUSOIDAL)
        places = op_sinusoid(run, arch->positions.sinusoid, positions, n, arch->d_model);
    else if (arch->positions.kind == POSITIONS_AXIAL)
        places = embed_on_grid(step, stack, positions);
    if (places.data)
        x = op_add(run, x, block_hook(step, POINT_POS_EMBED, places));
    if (arch->norm.on_embeddings)
        x = op_norm(run, &stack->embedding_norm, x);
    return block_drop(step, POINT_EMBED, x);
}

static void prepare_self_attention(Step *step, const Stack *stack, const int32_t *positions) {
    const Pass *pass = step->pass;
    const Arch *arch = step->arch;
    const Cache *cache = pass->cache;
    step->recall = memory_recall(step->run, arch, pass->batch);
    step->self_keys =
        cache ? cache_layout(step->run, cache, &step->recall.keys) : step->recall.keys;
    step->self_mask = pass->mask;
    step->self_mask.is_padding = step->recall.is_padding;
    step->self_mask.segments = step->recall.segments;
    if (arch->positions.kind == POSITIONS_RELATIVE && !(cache && cache->relatives[0].keys.data))
        step->distances = relative_distances(
            step->run, arch->positions.segments, !pass->mask.causal,
            cache ? cache->capacity : step->self_keys.longest, arch->positions.sinusoid,
            arch->positions.max_distance, arch->d_model);
    if (arch->positions.kind == POSITIONS_ROTARY)
        step->angles = op_rotary_angles(step->run, &arch->positions.rotary, positions,
                                        step->layout->n_tokens, arch->d_head);
    if (arch->positions.buckets.n_buckets)
        step->self_mask.relative_bias =
            op_relative_bias(step->run, &stack->relative_bias, arch->positions.buckets,
                             !arch_is_decoder(arch, pass->stack), step->self_keys.longest);
}

static void prepare_cross_attention(Step *step) {
    const Batch *source = step->pass->source;
    step->cross_mask = step->pass->cross_mask;
    if (!step->cross_mask.is_padding)
        step->cross_mask.is_padding = source->is_padding;
    Layout *keys = &step->cross_keys;
    keys->sequences = ARENA_NEW(&step->run->scratch, Sequence, step->layout->n_sequences);
    for (size_t b = 0; keys->sequences && b < step->layout->n_sequences; b++) {
        size_t own = step->pass->is_source_paired ? b : step->layout->sequences[b].row;
        layout_append(keys, source->layout.sequences[own]);
    }
}

static View run_layers(Step *step, View x) {
    for (; step->layer < step->arch->n_layers[step->pass->stack] && run_ok(step->run);
         step->layer++)
        x = block_forward(step, x);
    return x;
}

View stack_forward(Run *run, Pass *pass) {
    const Arch *arch = &pass->model->arch;
    const Stack *stack = &pass->model->stacks[pass->stack];
    Step step = {run, pass, arch, &pass->batch->layout};
    const int32_t *positions = batch_positions(run, pass->batch, arch);
    prepare_self_attention(&step, stack, positions);
    if (pass->source)
        prepare_cross_attention(&step);

    View x = op_result(run, step.layout->n_tokens, arch->d_model);
    ArenaMark mark = arena_mark(&run->scratch);
    x = op_carry(run, mark, embed(&step, stack, positions), x);
    x = arch->is_reversible ? reversible_forward(&step, x) : run_layers(&step, x);
    if (pass->cache)
        pass->cache->has_cross = pass->source != NULL;
    return stack_finish(run, pass->model, pass->stack, x);
}

View stack_finish(Run *run, const Model *model, size_t stack, View x) {
    return model->arch.norm.is_final ? op_norm(run, &model->stacks[stack].final_norm, x) : x;
}

size_t stack_least_memory(const Arch *arch, size_t n_tokens) {
    size_t attention = 2 * (arch->n_heads + arch->n_key_heads) * arch->d_head;
    if (arch->positions.kind == POSITIONS_RELATIVE)
        attention += 2 * arch->n_heads * arch->d_head;
    size_t ffn = (arch->is_gated ? 3 : 1) * arch->d_ff;
    size_t n_values = size_max(size_mul(n_tokens, 3 * arch->d_model + attention),
                               size_min(n_tokens, BLOCK_FFN_ROWS) * (3 * arch->d_model + ffn));
    return size_mul(n_values, sizeof(float));
}
