#include "core/model/pass.h"

#include "core/base/size.h"
#include "core/ops/arrange.h"

static void prepare_self_attention(Block *block) {
    Run *run = block->run;
    const Arch *arch = block->arch;
    block->new_keys = batch_keys(&run->scratch, block->batch);
    for (size_t b = 0; b < block->new_keys.n_sequences; b++) {
        const Sequence *keys = &block->new_keys.sequences[b];
        block->most_keys = size_max(block->most_keys, keys->n_past + keys->length);
    }
    block->mask = block->pass->masks[block->stack];
    block->mask.is_padding = block->batch->is_padding;
    for (size_t i = 0; i < N_ROTARIES; i++)
        if (arch->positions.rotaries[i].width > 0)
            block->angles[i] = op_rotary_angles(run, &arch->positions.rotaries[i], block->positions,
                                                &block->batch->layout);
    if (arch->positions.buckets.n_buckets)
        block->mask.relative_bias = op_relative_bias(
            run, &block->pass->model->stacks[block->stack].relative_bias, arch->positions.buckets,
            !arch_is_decoder(arch, block->stack), block->most_keys);
    if (block->variant && block->variant->prepare)
        block->variant->prepare(block);
}

static void prepare_cross_attention(Block *block) {
    const Pass *pass = block->pass;
    const Batch *source = pass->batches[ENCODER];
    const Layout *queries = &block->batch->layout;
    block->cross_mask = pass->cross_mask;
    if (!block->cross_mask.is_padding)
        block->cross_mask.is_padding = source->is_padding;
    Layout *keys = &block->source_keys;
    keys->sequences = ARENA_NEW(&block->run->scratch, Sequence, queries->n_sequences);
    for (size_t b = 0; keys->sequences && b < queries->n_sequences; b++)
        layout_append(
            keys, source->layout.sequences[pass->is_source_paired ? b : queries->sequences[b].row]);
}

Block block_start(Run *run, Pass *pass, size_t stack) {
    const Arch *arch = &pass->model->arch;
    const Batch *batch = pass->batches[stack];
    Block block = {
        .run = run,
        .pass = pass,
        .arch = arch,
        .batch = batch,
        .cache = stack == arch_last_stack(arch) ? pass->cache : NULL,
        .stack = stack,
        .first_layer = stack == pass->first.stack ? pass->first.layer : 0,
        .positions = batch_positions(run, batch, arch),
        .variant = batch->variant ? batch->variant : arch->variant,
    };
    assert(!(block.cache && batch->is_padding) && block.first_layer < arch->n_layers[stack]);
    block_move_to(&block, block.first_layer);
    prepare_self_attention(&block);
    if (stack == DECODER)
        prepare_cross_attention(&block);
    return block;
}

void block_move_to(Block *block, size_t layer) {
    bool exists = layer < block->arch->n_layers[block->stack];
    block->layer = layer;
    block->spec = exists ? arch_layer(block->arch, block->stack, layer) : NULL;
    block->weights = exists ? &block->pass->model->stacks[block->stack].layers[layer] : NULL;
}

bool pass_needs(const Pass *pass, Site site) {
    return !site_precedes(pass->last, site) ||
           (pass->hooks && !site_precedes(pass->hooks->last, site));
}

bool block_is_needed(const Block *block) {
    return block->spec && run_ok(block->run) &&
           pass_needs(block->pass, block_site(block, POINT_RESID_PRE));
}

const Hook *block_hooks(const Block *block, Point point) {
    return hooks_at(block->pass->hooks, block_site(block, point));
}

View block_hook(const Block *block, Point point, View x) {
    return op_hook(block->run, block_hooks(block, point), x, &block->batch->layout);
}

View block_dropout(const Block *block, Point point, View x) {
    /* These numbers are part of the checkpoint's format: with others, a run would not resume. */
    enum { KEYS_PER_LAYER = 23 };
    static const size_t keys[N_POINTS] = {
        [POINT_EMBED] = 0, [POINT_OUT] = 10, [POINT_CROSS_OUT] = 18, [POINT_FFN_OUT] = 21};
    size_t key = (block->layer * 2 + block->stack) * KEYS_PER_LAYER + keys[point];
    Dropout dropout = dropout_at(block->pass->dropout, key);
    dropout.first_row = block->first_row;
    return op_dropout(block->run, x, dropout);
}

static Attention attention_of(const Block *block, bool is_cross, View q, KeysValues kv) {
    return (Attention){
        .q = q,
        .k = kv.k,
        .v = kv.v,
        .queries = block->batch->layout,
        .keys = is_cross ? block->source_keys : block->new_keys,
        .n_heads = block->spec->n_heads,
        .n_key_heads = block->spec->n_key_heads,
        .scale = (float)block->spec->scale,
        .soft_cap = (float)block->spec->soft_cap,
        .has_huge_scores = block->spec->has_huge_scores,
        .mask = is_cross ? block->cross_mask : block->mask,
        .scores = block_hooks(block, is_cross ? POINT_CROSS_SCORES : POINT_SCORES),
        .pattern = block_hooks(block, is_cross ? POINT_CROSS_PATTERN : POINT_PATTERN),
    };
}

static KeysValues join_past(const Block *block, const Past *past, KeysValues own) {
    KeysValues old = past->layers[block->layer];
    size_t n = past->keys.n_tokens;
    return (KeysValues){op_join(block->run, (View[]){old.k, own.k}, 2, past->sources, n),
                        op_join(block->run, (View[]){old.v, own.v}, 2, past->sources, n)};
}

Attention block_self_attention(const Block *block, View q, KeysValues kv) {
    const Past *past = block->pass->past;
    Layout keys = past ? past->keys : block->new_keys;
    if (past)
        kv = join_past(block, past, kv);
    if (block->cache)
        kv = cache_append(block->run, block->cache, block->layer, &block->new_keys, kv, &keys);
    Attention attention = attention_of(block, false, q, kv);
    attention.keys = keys;
    if (past)
        attention.mask.is_padding = past->is_padding;
    size_t window = block->spec->window, asked = block->mask.window;
    attention.mask.window = window && asked ? size_min(window, asked) : window + asked;
    return attention;
}

Attention block_cross_attention(const Block *block, View q, KeysValues kv) {
    if (block->cache)
        kv = cache_keep_source(block->run, block->cache, block->layer, kv);
    return attention_of(block, true, q, kv);
}

View block_enter(const Block *block, View (*embed)(const Block *), View given) {
    Run *run = block->run;
    assert(given.data || block->first_layer == 0 || !run_ok(run));
    View x = op_result(run, block->batch->layout.n_tokens,
                       given.data ? given.n_cols : block->arch->d_model);
    ArenaMark mark = arena_mark(&run->scratch);
    return op_carry(run, mark, given.data ? given : embed(block), x);
}

View block_run(const Block *block, Sublayer *sublayer, View read, View stream) {
    ArenaMark mark = arena_mark(&block->run->scratch);
    return op_carry(block->run, mark, sublayer(block, read, stream), stream);
}

View block_run_by_rows(const Block *block, Sublayer *sublayer, View read, View stream) {
    bool is_watched = block->run->tape != NULL;
    for (Point point = POINT_FFN_NORM; point <= POINT_FFN_OUT; point++)
        is_watched |= block_hooks(block, point) != NULL;
    if (is_watched)
        return block_run(block, sublayer, read, stream);
    for (Block part = *block; part.first_row < stream.n_rows; part.first_row += FFN_ROWS) {
        size_t count = size_min(FFN_ROWS, stream.n_rows - part.first_row);
        block_run(&part, sublayer, view_rows(read, part.first_row, count),
                  view_rows(stream, part.first_row, count));
    }
    return run_ok(block->run) ? stream : (View){0};
}

size_t pass_least_memory(const Arch *arch, size_t stack, size_t n_tokens) {
    const LayerSpec *layer = arch_layer(arch, stack, 0);
    size_t attention = 2 * (layer->n_heads + layer->n_key_heads) * layer->d_head;
    if (arch->positions.kind == POSITIONS_RELATIVE)
        attention += 2 * layer->n_heads * layer->d_head;
    size_t ffn = (layer->is_gated ? 3 : 1) * layer->d_ff;
    size_t n_values = size_max(size_mul(n_tokens, 3 * arch->d_model + attention),
                               size_min(n_tokens, FFN_ROWS) * (3 * arch->d_model + ffn));
    return size_mul(n_values, sizeof(float));
}
