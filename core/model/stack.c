#include "core/model/stack.h"

#include <math.h>

#include "core/base/size.h"
#include "core/ops/attention.h"
#include "core/ops/embed.h"

/* A pass under way: what its layers share. */
typedef struct {
    Run *run;
    Pass *pass;
    const Arch *arch;
    const Layout *layout;
    size_t layer;
    View angles; /* for rotary positions, or empty */
    Mask self_mask, cross_mask;
    Layout self_keys, cross_keys;
} Step;

static const Hook *hooks_here(const Step *step, Point point) {
    return hooks_at(step->pass->hooks, (Site){step->pass->stack, step->layer, point});
}

static View hook(const Step *step, Point point, View x) {
    return op_hook(step->run, hooks_here(step, point), x, step->layout);
}

static View drop(const Step *step, Point point, View x) {
    size_t place = (step->layer * 2 + step->pass->stack) * N_POINTS + point;
    return op_dropout(step->run, x, dropout_at(step->pass->dropout, place));
}

static View embed_tokens(const Step *step, const Stack *stack) {
    const Batch *batch = step->pass->batch;
    float scale = step->arch->scales_embeddings ? sqrtf((float)step->arch->d_model) : 1;
    if (!batch->ids)
        return op_scale(step->run, batch->embeddings, scale); /* a copy, which edits may change */
    View x = op_embed(step->run, &stack->embedding, batch->ids, batch->layout.n_tokens, 0);
    return scale == 1 ? x : op_scale(step->run, x, scale);
}

static View embed(const Step *step, const Stack *stack, const int32_t *positions) {
    Run *run = step->run;
    const Arch *arch = step->arch;
    size_t n = step->layout->n_tokens;
    View x = hook(step, POINT_EMBED, embed_tokens(step, stack));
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
    if (places.data)
        x = op_add(run, x, hook(step, POINT_POS_EMBED, places));
    if (arch->norm.on_embeddings)
        x = op_norm(run, &stack->embedding_norm, x);
    return drop(step, POINT_EMBED, x);
}

/* What a sublayer reads of the residual stream. */
static View sublayer_input(const Step *step, const Norm *norm, View stream) {
    return step->arch->norm.place == NORM_BEFORE ? op_norm(step->run, norm, stream) : stream;
}

/* Projects a sublayer's result back and adds it to the stream, in one product if it can. */
static View sublayer_output(const Step *step, const Linear *back, Point point, const Norm *norm,
                            View inner, View stream) {
    Run *run = step->run;
    View sum;
    if (hooks_here(step, point) || step->pass->dropout.rate > 0)
        sum =
            op_add(run, drop(step, point, hook(step, point, op_linear(run, back, inner))), stream);
    else
        sum = op_linear_fused(run, back, inner, ACTIVATION_NONE, stream);
    return step->arch->norm.place == NORM_AFTER ? op_norm(run, norm, sum) : sum;
}

/* Each head's weighted sum. Self- and cross-attention's points follow `q_point` in one order. */
static View attend(const Step *step, Point q_point, View q, KeysValues memory, const Layout *keys,
                   const Mask *mask) {
    const Arch *arch = step->arch;
    Attention attention = {
        .q = q,
        .k = memory.k,
        .v = memory.v,
        .queries = step->layout,
        .keys = keys,
        .n_heads = arch->n_heads,
        .n_key_heads = arch->n_key_heads,
        .scale = arch->scales_scores ? (float)(1 / sqrt((double)arch->d_head)) : 1,
        .mask = mask,
        .scores = hooks_here(step, q_point + (POINT_SCORES - POINT_Q)),
        .pattern = hooks_here(step, q_point + (POINT_PATTERN - POINT_Q)),
    };
    View z = op_attention(step->run, &attention, &step->pass->has_blind_query);
    return hook(step, q_point + (POINT_Z - POINT_Q), z);
}

static View rotate(const Step *step, View x) {
    return step->angles.data ? op_rotate(step->run, x, step->angles) : x;
}

static View self_attention(const Step *step, const Layer *layer, View stream) {
    Run *run = step->run;
    const AttentionWeights *weights = &layer->self;
    View x = sublayer_input(step, &weights->norm, stream);
    View q = hook(step, POINT_Q, rotate(step, op_linear(run, &weights->q, x)));
    KeysValues memory;
    memory.k = hook(step, POINT_K, rotate(step, op_linear(run, &weights->k, x)));
    memory.v = hook(step, POINT_V, op_linear(run, &weights->v, x));
    if (step->pass->cache)
        memory = cache_append(run, step->pass->cache, step->layer, step->layout, memory);
    View z = attend(step, POINT_Q, q, memory, &step->self_keys, &step->self_mask);
    return sublayer_output(step, &weights->out, POINT_OUT, &weights->norm, z, stream);
}

static View project_source(const Step *step, const Linear *linear, Point point) {
    View y = op_linear(step->run, linear, step->pass->source_output);
    return op_hook(step->run, hooks_here(step, point), y, &step->pass->source->layout);
}

static KeysValues source_memory(const Step *step, const AttentionWeights *weights) {
    const Cache *cache = step->pass->cache;
    if (cache && cache->has_cross)
        return cache->cross[step->layer];
    KeysValues memory;
    memory.k = project_source(step, &weights->k, POINT_CROSS_K);
    memory.v = project_source(step, &weights->v, POINT_CROSS_V);
    if (cache) {
        op_copy(step->run, memory.k, cache->cross[step->layer].k);
        op_copy(step->run, memory.v, cache->cross[step->layer].v);
    }
    return memory;
}

static View cross_attention(const Step *step, const Layer *layer, View stream) {
    const AttentionWeights *weights = &layer->cross;
    View x = sublayer_input(step, &weights->norm, stream);
    View q = hook(step, POINT_CROSS_Q, op_linear(step->run, &weights->q, x));
    KeysValues memory = source_memory(step, weights);
    View z = attend(step, POINT_CROSS_Q, q, memory, &step->cross_keys, &step->cross_mask);
    return sublayer_output(step, &weights->out, POINT_CROSS_OUT, &weights->norm, z, stream);
}

static View feed_forward(const Step *step, const Layer *layer, View stream) {
    Run *run = step->run;
    Activation activation = step->arch->activation;
    View x = sublayer_input(step, &layer->ffn_norm, stream);
    const Linear *first = step->arch->is_gated ? &layer->gate : &layer->up;
    View hidden =
        hooks_here(step, POINT_FFN_PRE)
            ? op_activate(run, hook(step, POINT_FFN_PRE, op_linear(run, first, x)), activation)
            : op_linear_fused(run, first, x, activation, (View){0});
    if (step->arch->is_gated)
        hidden = op_multiply(run, hidden, op_linear(run, &layer->up, x));
    hidden = hook(step, POINT_FFN_POST, hidden);
    return sublayer_output(step, &layer->down, POINT_FFN_OUT, &layer->ffn_norm, hidden, stream);
}

typedef View Sublayer(const Step *step, const Layer *layer, View stream);

/* Only the stream outlives a sublayer, so memory does not grow with depth. */
static View advance(const Step *step, Sublayer *sublayer, const Layer *layer, View stream) {
    ArenaMark mark = arena_mark(&step->run->scratch);
    return op_carry(step->run, mark, sublayer(step, layer, stream), stream);
}

static View block(const Step *step, const Layer *layer, View x) {
    x = hook(step, POINT_RESID_PRE, x);
    x = hook(step, POINT_RESID_MID, advance(step, self_attention, layer, x));
    if (step->pass->source)
        x = advance(step, cross_attention, layer, x);
    return hook(step, POINT_RESID_POST, advance(step, feed_forward, layer, x));
}

static void prepare_self_attention(Step *step, const Stack *stack, const int32_t *positions) {
    const Pass *pass = step->pass;
    const Arch *arch = step->arch;
    step->self_keys =
        pass->cache ? cache_layout(step->run, pass->cache, step->layout) : *step->layout;
    step->self_mask = pass->mask;
    step->self_mask.is_padding = pass->batch->is_padding;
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
    for (; step.layer < arch->n_layers[pass->stack] && run_ok(run); step.layer++)
        x = block(&step, &stack->layers[step.layer], x);
    if (pass->cache)
        pass->cache->has_cross = pass->source != NULL;
    return stack_finish(run, pass->model, pass->stack, x);
}

View stack_finish(Run *run, const Model *model, size_t stack, View x) {
    return model->arch.norm.is_final ? op_norm(run, &model->stacks[stack].final_norm, x) : x;
}

size_t stack_least_memory(const Arch *arch, size_t n_tokens) {
    size_t attention = 2 * (arch->n_heads + arch->n_key_heads) * arch->d_head;
    size_t ffn = (arch->is_gated ? 3 : 1) * arch->d_ff;
    size_t per_token = 3 * arch->d_model + size_max(attention, ffn);
    return size_mul(size_mul(n_tokens, per_token), sizeof(float));
}
