/*
 * The Transformer, from tokens to logits:
 *
 *     x = embed(tokens)
 *     for each layer:
 *         x += self_attention(x)
 *         x += cross_attention(x, the encoder's output)      in an encoder-decoder's decoder
 *         x += feed_forward(x)
 *     logits = head(norm(x))
 *
 * Families differ only in what their Arch, and each layer's LayerSpec, switch on here. A Block is
 * the layer at hand: its spec and weights, and the masks and cache that it shares with the others.
 *
 * Shapes: N is the tokens of all rows, packed end to end, and S the same of a source. D is the
 * model's width, F the feed-forward's, H the heads, G the heads of keys, and d a head's width.
 *
 * Most norms are optional: where a model has none, op_norm returns its input.
 *
 * Three things never show in this file. Gradients: each operation records its own derivative.
 * Errors: after one, operations do nothing. Reading and editing: block_hook lets a request do both
 * to the value that passes through it, and otherwise costs nothing.
 */
#include "core/model/transformer.h"

#include <math.h>

#include "core/model/tables.h"

/* Ids (N) to the residual stream (N, D). */
static View embed(const Block *block) {
    Run *run = block->run;
    const Arch *arch = block->arch;
    const Batch *batch = block->batch;
    const Model *model = block->pass->model;
    const Stack *weights = &model->stacks[block->stack];

    View x = input_vectors(run, model, block->stack, batch);
    if (arch->scales_embeddings)
        x = op_scale(run, x, sqrtf((float)arch->d_model));
    x = block_hook(block, POINT_EMBED, x);
    if (arch->projection == PROJECT_TOKENS)
        x = op_linear(run, &weights->project_in, x);

    View types = type_vectors(run, model, block->stack, batch);
    if (types.data)
        x = op_add(run, x, types);
    View positions = position_vectors(run, model, block->stack, block->positions, x.n_rows);
    if (positions.data)
        x = op_add(run, x, block_hook(block, POINT_POS_EMBED, positions));

    x = block_hook(block, POINT_EMBED_NORM, op_norm(run, &weights->embedding_norm, x));
    if (arch->projection == PROJECT_SUM)
        x = op_linear(run, &weights->project_in, x);
    return block_dropout(block, POINT_EMBED, x);
}

/*
 * A sublayer takes two arguments, both (N, D): it reads `read`, and adds its result to `stream`.
 * Usually they are one and the same. It begins with the norm on its input.
 */
View sublayer_input(const Block *block, const SublayerNorms *norms, Point point, View read) {
    return block_hook(block, point, op_norm(block->run, &norms->input, read));
}

/* It ends by projecting its result to (N, D) and adding that to the stream, if it is given one. */
static View sublayer_output(const Block *block, const Linear *projection,
                            const SublayerNorms *norms, Point raw, Point out, View result,
                            View stream) {
    Run *run = block->run;
    View y;
    if (norms->output.kind != NORM_NONE || block_hooks(block, out) ||
        block->pass->dropout.rate > 0) {
        y = block_hook(block, raw, op_linear(run, projection, result));
        y = block_hook(block, out, op_norm(run, &norms->output, y));
        y = block_dropout(block, out, y);
        y = stream.data ? op_add(run, y, stream) : y;
    } else { /* the same bits, in one step */
        y = op_linear_fused(run, projection, result, ACTIVATION_NONE, stream);
    }
    return op_norm(run, &norms->sum, y);
}

/* Queries and keys may be normalised, and then turned by their positions. */
static View norm_and_rotate(const Block *block, const Norm *norm, View x) {
    const LayerSpec *spec = block->spec;
    x = spec->qk_norm == QK_NORM_HEAD ? op_norm_groups(block->run, norm, x, spec->d_head)
                                      : op_norm(block->run, norm, x);
    if (spec->rotary != ROTARY_NONE)
        x = op_rotate(block->run, x, spec->d_head, block->angles[spec->rotary]);
    return x;
}

/* Each head gives each token a mean of the values that it may see, by softmax(scale * q . k). */
static View attend(const Block *block, View read) {
    Run *run = block->run;
    const AttentionWeights *weights = &block->weights->self;
    View x = sublayer_input(block, &weights->norms, POINT_NORM, read); /* (N, D) */

    View q = op_linear(run, &weights->q, x); /* (N, H * d) */
    q = block_hook(block, POINT_Q, norm_and_rotate(block, &weights->q_norm, q));
    View k = op_linear(run, &weights->k, x); /* (N, G * d) */
    k = block_hook(block, POINT_K, norm_and_rotate(block, &weights->k_norm, k));
    View v = op_linear(run, &weights->v, x); /* (N, G * d) */
    v = block_hook(block, POINT_V, v);

    /* This brings in the masks, window and soft cap, and from any cache the earlier tokens. */
    Attention attention = block_self_attention(block, q, (KeysValues){k, v});
    return op_attention(run, &attention, &block->pass->has_blind_query); /* (N, H * d) */
}

/* A few models attend in a way of their own, which lives in core/variants. */
View self_attention(const Block *block, View read, View stream) {
    const AttentionWeights *weights = &block->weights->self;
    View z = block->variant ? block->variant->attend(block, read) : attend(block, read);
    z = block_hook(block, POINT_Z, z);
    return sublayer_output(block, &weights->out, &weights->norms, POINT_RAW, POINT_OUT, z, stream);
}

/* The encoder's output (S, D) to keys or values (S, G * d). */
static View project_source(const Block *block, const Linear *projection, Point point) {
    View y = op_linear(block->run, projection, block->pass->outputs[ENCODER]);
    return op_hook(block->run, block_hooks(block, point), y,
                   &block->pass->batches[ENCODER]->layout);
}

/* The same, where the queries are the decoder's and the keys and values the encoder's. */
static View cross_attention(const Block *block, View read, View stream) {
    Run *run = block->run;
    const AttentionWeights *weights = &block->weights->cross;
    View x = sublayer_input(block, &weights->norms, POINT_CROSS_NORM, read); /* (N, D) */

    View q = block_hook(block, POINT_CROSS_Q, op_linear(run, &weights->q, x)); /* (N, H * d) */
    KeysValues kv = {0};
    if (block->pass->outputs[ENCODER].data) { /* else the cache has them */
        kv.k = project_source(block, &weights->k, POINT_CROSS_K);
        kv.v = project_source(block, &weights->v, POINT_CROSS_V);
    }

    Attention attention = block_cross_attention(block, q, kv);
    View z = op_attention(run, &attention, &block->pass->has_blind_query); /* (N, H * d) */
    z = block_hook(block, POINT_CROSS_Z, z);
    return sublayer_output(block, &weights->out, &weights->norms, POINT_CROSS_RAW, POINT_CROSS_OUT,
                           z, stream);
}

/* Each token by itself: down(activation(up x)), or down(activation(gate x) * up x). */
View feed_forward(const Block *block, View read, View stream) {
    Run *run = block->run;
    const LayerSpec *spec = block->spec;
    const Layer *weights = block->weights;
    View x = sublayer_input(block, &weights->ffn_norms, POINT_FFN_NORM, read); /* (N, D) */

    const Linear *first = spec->is_gated ? &weights->gate : &weights->up;
    View hidden; /* (N, F) */
    if (block_hooks(block, POINT_FFN_PRE)) {
        hidden = block_hook(block, POINT_FFN_PRE, op_linear(run, first, x));
        hidden = op_activate(run, hidden, spec->activation);
    } else { /* the same bits, in one step */
        hidden = op_linear_fused(run, first, x, spec->activation, (View){0});
    }
    if (spec->is_gated)
        hidden = op_multiply(run, hidden, op_linear(run, &weights->up, x));
    hidden = block_hook(block, POINT_FFN_POST, hidden);

    return sublayer_output(block, &weights->down, &weights->ffn_norms, POINT_FFN_RAW, POINT_FFN_OUT,
                           hidden, stream);
}

/* Both sublayers read the same stream: x + attention(x) + feed_forward(x). */
static View side_by_side(const Block *block, View read, View stream) {
    return feed_forward(block, read, self_attention(block, read, stream));
}

/* One layer: each sublayer reads the stream, (N, D), and adds to it. */
static View run_layer(const Block *block, View x) {
    x = block_hook(block, POINT_RESID_PRE, x);
    if (block->spec->is_parallel)
        return block_hook(block, POINT_RESID_POST, block_run(block, side_by_side, x, x));

    x = block_hook(block, POINT_RESID_MID, block_run(block, self_attention, x, x));
    if (block->stack == DECODER)
        x = block_hook(block, POINT_RESID_CROSS, block_run(block, cross_attention, x, x));
    if (!pass_needs(block->pass, block_site(block, POINT_FFN_NORM)))
        return x; /* nothing later was asked for */
    return block_hook(block, POINT_RESID_POST, block_run_by_rows(block, feed_forward, x, x));
}

/* An encoder or a decoder, from its embeddings or from the given stream. */
static View run_stack(Run *run, Pass *pass, size_t stack, View stream) {
    Block block = block_start(run, pass, stack);
    View x = block_enter(&block, embed, stream);
    if (block.arch->residual) /* a scheme other than adding to one stream: see core/variants */
        return block.arch->residual->run_layers(&block, x);
    for (; block_is_needed(&block); block_move_to(&block, block.layer + 1))
        x = run_layer(&block, x);
    return x;
}

View transformer_output(Run *run, const Pass *pass, size_t stack, View x) {
    const Arch *arch = &pass->model->arch;
    const Stack *weights = &pass->model->stacks[stack];
    x = op_norm(run, &weights->final_norm, x);
    x = op_hook(run, hooks_at(pass->hooks, site_of_output(arch, stack)), x,
                &pass->batches[stack]->layout);
    return arch->projection == PROJECT_TOKENS ? op_linear(run, &weights->project_out, x) : x;
}

View transformer_forward(Run *run, Pass *pass) {
    View x = pass->stream;
    for (size_t stack = pass->first.stack; pass_needs(pass, (Site){.stack = stack}); stack++) {
        x = run_stack(run, pass, stack, stack == pass->first.stack ? pass->stream : (View){0});
        if (pass_needs(pass, site_of_output(&pass->model->arch, stack)))
            x = pass->outputs[stack] = transformer_output(run, pass, stack, x);
    }
    return x;
}

View transformer_logits(Run *run, const Model *model, View x, Ids outputs) {
    const Arch *arch = &model->arch;
    if (arch->head.scales_input)
        x = op_scale(run, x, (float)(1 / sqrt((double)arch->d_model)));
    if (arch->head.transform != ACTIVATION_NONE)
        x = op_linear_fused(run, &model->head.transform, x, arch->head.transform, (View){0});
    x = op_norm(run, &model->head.norm, x);
    x = unembed(run, model, x, outputs); /* (rows, outputs) */
    if (arch->head.kind == HEAD_VOCABULARY && arch->head.soft_cap > 0)
        x = op_soft_cap(run, x, (float)arch->head.soft_cap);
    return x;
}
