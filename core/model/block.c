#include "core/model/block.h"

#include <math.h>

#include "core/base/size.h"
#include "core/ops/arrange.h"
#include "core/ops/chunked_attention.h"
#include "core/ops/tape.h"

static const Layer *layer_of(const Step *step) {
    return &step->pass->model->stacks[step->pass->stack].layers[step->layer];
}

static const Hook *hooks_here(const Step *step, Point point) {
    return hooks_at(step->pass->hooks, (Site){step->pass->stack, step->layer, point});
}

View block_hook(const Step *step, Point point, View x) {
    return op_hook(step->run, hooks_here(step, point), x, step->layout);
}

View block_drop(const Step *step, Point point, View x) {
    size_t place = (step->layer * 2 + step->pass->stack) * N_POINTS + point;
    Dropout dropout = dropout_at(step->pass->dropout, place);
    dropout.first_row = step->first_row;
    return op_dropout(step->run, x, dropout);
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
    if (hooks_here(step, point) || step->pass->dropout.rate > 0) {
        View out = block_drop(step, point, block_hook(step, point, op_linear(run, back, inner)));
        sum = stream.data ? op_add(run, out, stream) : out;
    } else {
        sum = op_linear_fused(run, back, inner, ACTIVATION_NONE, stream);
    }
    return step->arch->norm.place == NORM_AFTER ? op_norm(run, norm, sum) : sum;
}

/* The weights' point follows the scores', in self- and in cross-attention. */
static Attention attention_of(const Step *step, Point scores, View q, KeysValues kv,
                              const Layout *keys, const Mask *mask) {
    const Arch *arch = step->arch;
    return (Attention){
        .q = q,
        .k = kv.k,
        .v = kv.v,
        .queries = step->layout,
        .keys = keys,
        .n_heads = arch->n_heads,
        .n_key_heads = arch->n_key_heads,
        .scale = arch->scales_scores ? (float)(1 / sqrt((double)arch->d_head)) : 1,
        .mask = mask,
        .scores = hooks_here(step, scores),
        .pattern = hooks_here(step, scores + 1),
    };
}

static View rotate(const Step *step, View x) {
    return step->angles.data ? op_rotate(step->run, x, step->angles) : x;
}

/* LSH needs one vector as both query and key. As a key, each head of it is normalised. */
static View shared_keys(const Step *step, View q) {
    static const Norm unit = {NORM_RMS, 1e-6F};
    Run *run = step->run;
    return op_reshape(run, op_norm(run, &unit, op_reshape(run, q, step->arch->d_head)), q.n_cols);
}

static View find_buckets(const Step *step, const Chunking *chunking, View q) {
    Run *run = step->run;
    View kept = step->kept_buckets;
    if (kept.data)
        kept = view_rows(kept, step->layer * q.n_rows, q.n_rows);
    if (step->is_replay)
        return kept;
    View buckets = op_hash(run, &step->arch->attention.hashing, chunking, q, step->arch->n_heads,
                           step->layout, step->self_mask.is_padding);
    const Hook *hooks = hooks_here(step, POINT_BUCKETS);
    if (hook_edits(hooks)) {
        Tape *tape = tape_pause(run); /* buckets have no gradient */
        hook_edit(run, hooks, buckets, step->layout);
        tape_resume(run, tape);
        hashing_check(run, buckets,
                      site_name((Site){step->pass->stack, step->layer, POINT_BUCKETS}, false).text);
    }
    hook_read(run, hooks, buckets, step->layout);
    if (kept.data)
        op_copy(run, buckets, kept);
    return buckets;
}

static KeysValues project_states(const Step *step, const AttentionWeights *weights, View states) {
    View x = sublayer_input(step, &weights->norm, states);
    return (KeysValues){op_linear(step->run, &weights->k, x), op_linear(step->run, &weights->v, x)};
}

/* Puts the keys and values of what earlier requests read before each row's own. */
static KeysValues after_memory(const Step *step, const AttentionWeights *weights, KeysValues own) {
    const Recall *recall = &step->recall;
    Run *run = step->run;
    if (!recall->sources)
        return own;
    KeysValues old = project_states(
        step, weights,
        memory_states(run, step->pass->batch->memory, step->layer, step->arch->d_model));
    size_t n = recall->keys.n_tokens;
    return (KeysValues){op_join(run, (View[]){old.k, own.k}, 2, recall->sources, n),
                        op_join(run, (View[]){old.v, own.v}, 2, recall->sources, n)};
}

/* The keys that stand for distances. No token changes them, so a cache keeps them. */
static Relative distance_keys(const Step *step, const Linear *projection) {
    Relative *cached = step->pass->cache ? &step->pass->cache->relatives[step->layer] : NULL;
    if (cached && cached->keys.data)
        return *cached;
    Relative relative = step->distances;
    View *keys = &relative.keys;
    *keys = op_linear(step->run, projection, *keys);
    if (cached) {
        keys->data =
            arena_copy(&step->run->kept, keys->data, keys->n_rows * keys->n_cols * sizeof(float));
        *cached = relative;
    }
    return relative;
}

/*
 * In training, what a segment sends back through its memory reaches the weights that made the keys
 * and values, and stops before the states. Attribution wants the true derivative, so it goes on.
 */
static void add_relative(const Step *step, View read, Attention *attention) {
    const Layer *layer = layer_of(step);
    Run *run = step->run;
    attention->relative = distance_keys(step, &layer->relative.distance);
    attention->relative.queries = op_add_bias(run, attention->q, layer->relative.distance_bias);
    attention->q = op_add_bias(run, attention->q, layer->relative.content_bias);
    if (!run->tape || run->tape->n_learned == 0)
        return;
    KeysValues remembered =
        after_memory(step, &layer->self, project_states(step, &layer->self, tape_detach(read)));
    attention->remembered_k = remembered.k;
    attention->remembered_v = remembered.v;
}

/* Chunks that keep the tokens' order, and whose ring cannot show, are only a mask. */
static View attend_to_self(const Step *step, AttentionKind kind, View read, View q, KeysValues kv) {
    bool *has_blind_query = &step->pass->has_blind_query;
    Mask mask = step->self_mask;
    Attention attention = attention_of(step, POINT_SCORES, q, kv, &step->self_keys, &mask);
    if (step->arch->positions.kind == POSITIONS_RELATIVE)
        add_relative(step, read, &attention);
    Chunking chunking = arch_chunking(step->arch, kind);
    if (kind == ATTENTION_LSH || !chunks_are_mask(&chunking, mask.causal)) {
        View buckets = kind == ATTENTION_LSH ? find_buckets(step, &chunking, q) : (View){0};
        return op_chunked_attention(step->run, &attention, &chunking, buckets, has_blind_query);
    }
    mask.chunks = chunking;
    return op_attention(step->run, &attention, has_blind_query);
}

View block_self_attention(const Step *step, View read, View stream) {
    Run *run = step->run;
    const AttentionWeights *weights = &layer_of(step)->self;
    AttentionKind kind = arch_attention(step->arch, step->layer);
    View x = sublayer_input(step, &weights->norm, read);
    View q = block_hook(step, POINT_Q, rotate(step, op_linear(run, &weights->q, x)));
    KeysValues kv;
    kv.k =
        kind == ATTENTION_LSH ? shared_keys(step, q) : rotate(step, op_linear(run, &weights->k, x));
    kv.k = block_hook(step, POINT_K, kv.k);
    kv.v = block_hook(step, POINT_V, op_linear(run, &weights->v, x));
    kv = after_memory(step, weights, kv);
    if (step->pass->cache)
        kv = cache_append(run, step->pass->cache, step->layer, &step->recall.keys, kv);
    View z = block_hook(step, POINT_Z, attend_to_self(step, kind, read, q, kv));
    return sublayer_output(step, &weights->out, POINT_OUT, &weights->norm, z, stream);
}

static View project_source(const Step *step, const Linear *linear, Point point) {
    View y = op_linear(step->run, linear, step->pass->source_output);
    return op_hook(step->run, hooks_here(step, point), y, &step->pass->source->layout);
}

static KeysValues source_keys(const Step *step, const AttentionWeights *weights) {
    const Cache *cache = step->pass->cache;
    if (cache && cache->has_cross)
        return cache->cross[step->layer];
    KeysValues kv;
    kv.k = project_source(step, &weights->k, POINT_CROSS_K);
    kv.v = project_source(step, &weights->v, POINT_CROSS_V);
    if (cache) {
        op_copy(step->run, kv.k, cache->cross[step->layer].k);
        op_copy(step->run, kv.v, cache->cross[step->layer].v);
    }
    return kv;
}

static View cross_attention(const Step *step, View read, View stream) {
    const AttentionWeights *weights = &layer_of(step)->cross;
    View x = sublayer_input(step, &weights->norm, read);
    View q = block_hook(step, POINT_CROSS_Q, op_linear(step->run, &weights->q, x));
    KeysValues kv = source_keys(step, weights);
    Attention attention =
        attention_of(step, POINT_CROSS_SCORES, q, kv, &step->cross_keys, &step->cross_mask);
    View z = block_hook(step, POINT_CROSS_Z,
                        op_attention(step->run, &attention, &step->pass->has_blind_query));
    return sublayer_output(step, &weights->out, POINT_CROSS_OUT, &weights->norm, z, stream);
}

View block_feed_forward(const Step *step, View read, View stream) {
    Run *run = step->run;
    const Layer *layer = layer_of(step);
    Activation activation = step->arch->activation;
    View x = sublayer_input(step, &layer->ffn_norm, read);
    const Linear *first = step->arch->is_gated ? &layer->gate : &layer->up;
    View hidden = hooks_here(step, POINT_FFN_PRE)
                      ? op_activate(run, block_hook(step, POINT_FFN_PRE, op_linear(run, first, x)),
                                    activation)
                      : op_linear_fused(run, first, x, activation, (View){0});
    if (step->arch->is_gated)
        hidden = op_multiply(run, hidden, op_linear(run, &layer->up, x));
    hidden = block_hook(step, POINT_FFN_POST, hidden);
    return sublayer_output(step, &layer->down, POINT_FFN_OUT, &layer->ffn_norm, hidden, stream);
}

View block_advance(const Step *step, Sublayer *sublayer, View read, View stream) {
    ArenaMark mark = arena_mark(&step->run->scratch);
    return op_carry(step->run, mark, sublayer(step, read, stream), stream);
}

View block_advance_by_rows(const Step *step, View read, View stream) {
    if (step->run->tape || hooks_here(step, POINT_FFN_PRE) || hooks_here(step, POINT_FFN_POST) ||
        hooks_here(step, POINT_FFN_OUT))
        return block_advance(step, block_feed_forward, read, stream);
    for (Step part = *step; part.first_row < stream.n_rows; part.first_row += BLOCK_FFN_ROWS) {
        size_t count = size_min(BLOCK_FFN_ROWS, stream.n_rows - part.first_row);
        block_advance(&part, block_feed_forward, view_rows(read, part.first_row, count),
                      view_rows(stream, part.first_row, count));
    }
    return run_ok(step->run) ? stream : (View){0};
}

View block_forward(const Step *step, View x) {
    x = block_hook(step, POINT_RESID_PRE, x);
    x = block_hook(step, POINT_RESID_MID, block_advance(step, block_self_attention, x, x));
    if (step->pass->source)
        x = block_advance(step, cross_attention, x, x);
    return block_hook(step, POINT_RESID_POST, block_advance_by_rows(step, x, x));
}
