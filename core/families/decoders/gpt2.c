/* GPT-2: LayerNorm before each sublayer, learned positions, matrices stored as (in, out). */
#include <math.h>

#include "core/families/family.h"

static const KeyRow KEYS[] = {
    {"n_embd", KEY_SIZE, IN_ARCH(d_model)},
    {"hidden_size", KEY_SIZE, IN_ARCH(d_model)},
    {"n_inner", KEY_SIZE, IN_LAYER(d_ff)},
    {"n_head", KEY_SIZE, IN_LAYER(n_heads)},
    {"num_attention_heads", KEY_SIZE, IN_LAYER(n_heads)},
    {"n_layer", KEY_SIZE, IN_ARCH(n_layers[0])},
    {"num_hidden_layers", KEY_SIZE, IN_ARCH(n_layers[0])},
    {"n_positions", KEY_SIZE, IN_ARCH(positions.n_positions)},
    {"max_position_embeddings", KEY_SIZE, IN_ARCH(positions.n_positions)},
    {"activation_function", KEY_ACTIVATION, IN_LAYER(activation)},
    {"layer_norm_epsilon", KEY_NUMBER, IN_ARCH(norm.eps)},
    {"bos_token_id", KEY_ID, IN_ARCH(ids.start)},
    {"is_causal", KEY_FIXED, .only = "true"},
    {0},
};

static const TensorRow TENSORS[] = {
    {ROLE_EMBEDDING, "wte.weight"},
    {ROLE_EMBEDDING, "lm_head.weight", ONLY_IF_TIED},
    {ROLE_POSITIONS, "wpe.weight"},
    {ROLE_ATTENTION_NORM, "h.#.ln_1.*"},
    {ROLE_Q, "h.#.attn.c_attn.*", STORED_TRANSPOSED | STORED_FUSED},
    {ROLE_K, "h.#.attn.c_attn.*", STORED_TRANSPOSED | STORED_FUSED},
    {ROLE_V, "h.#.attn.c_attn.*", STORED_TRANSPOSED | STORED_FUSED},
    {ROLE_OUT, "h.#.attn.c_proj.*", STORED_TRANSPOSED},
    {ROLE_FFN_NORM, "h.#.ln_2.*"},
    {ROLE_UP, "h.#.mlp.c_fc.*", STORED_TRANSPOSED},
    {ROLE_DOWN, "h.#.mlp.c_proj.*", STORED_TRANSPOSED},
    {ROLE_FINAL_NORM, "ln_f.*"},
    {0},
};

static bool read_more(Draft *draft) {
    bool is_scaled = true;
    bool ok = family_read(draft, "scale_attn_weights", KEY_BOOL, &is_scaled);
    if (!is_scaled)
        draft->layer.scale = 1;
    if (draft->layer.d_ff == 0)
        draft->layer.d_ff = 4 * draft->arch.d_model;
    return ok;
}

static bool vary_layers(Draft *draft) {
    bool by_layer = false;
    bool ok = family_read(draft, "scale_attn_by_inverse_layer_idx", KEY_BOOL, &by_layer);
    double d_head = (double)draft->arch.d_model / (double)draft->layer.n_heads;
    double scale = draft->layer.scale > 0 ? draft->layer.scale : 1 / sqrt(d_head);
    for (size_t i = 0; by_layer && i < draft->arch.n_layers[0]; i++)
        draft->arch.layers[i].scale = scale / (double)(i + 1);
    return ok;
}

const Family FAMILY_GPT2 = {
    .model_type = "gpt2",
    .prefixes = {"transformer."},
    .arch =
        {
            .kind = ARCH_DECODER,
            .vocab_size = 50257,
            .types_are_tokens = true,
            .d_model = 768,
            .n_layers = {12},
            .norm = {NORM_LAYER, .eps = 1e-5, .is_final = true},
            .positions = {POSITIONS_LEARNED, .n_positions = 1024},
            .head = {.is_tied = true},
            .ids = {.start = 50256, .eos = 50256, .pad = NO_ID},
        },
    .layer = {.n_heads = 12, .activation = ACTIVATION_GELU_TANH, ALL_BIASES, PRE_NORM},
    .keys = KEYS,
    .tensors = TENSORS,
    .heads = DECODER_HEADS,
    .read_more = read_more,
    .vary_layers = vary_layers,
};
