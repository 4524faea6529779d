/* OPT: GPT-2 with ReLU. The 350M model alone has norms after the sum, and narrower embeddings. */
#include "core/families/family.h"

static const KeyRow KEYS[] = {
    {"hidden_size", KEY_SIZE, IN_ARCH(d_model)},
    {"word_embed_proj_dim", KEY_SIZE, IN_ARCH(d_embed)},
    {"ffn_dim", KEY_SIZE, IN_LAYER(d_ff)},
    {"num_attention_heads", KEY_SIZE, IN_LAYER(n_heads)},
    {"num_hidden_layers", KEY_SIZE, IN_ARCH(n_layers[0])},
    {"activation_function", KEY_ACTIVATION, IN_LAYER(activation)},
    {"max_position_embeddings", KEY_SIZE, IN_ARCH(positions.n_positions)},
    {"enable_bias", KEY_BOOL, IN_LAYER(has_qkv_bias)},
    {"enable_bias", KEY_BOOL, IN_LAYER(has_out_bias)},
    {"enable_bias", KEY_BOOL, IN_LAYER(has_ffn_bias)},
    {"bos_token_id", KEY_ID, IN_ARCH(ids.start)},
    {"layer_norm_elementwise_affine", KEY_FIXED, .only = "true"},
    {"is_causal", KEY_FIXED, .only = "true"},
    {0},
};

static const TensorRow TENSORS[] = {
    {ROLE_EMBEDDING, "decoder.embed_tokens.weight"},
    {ROLE_EMBEDDING, "lm_head.weight", ONLY_IF_TIED},
    {ROLE_POSITIONS, "decoder.embed_positions.weight"},
    {ROLE_PROJECT_IN, "decoder.project_in.*"},
    {ROLE_ATTENTION_NORM, "decoder.layers.#.self_attn_layer_norm.*"},
    {ROLE_Q, "decoder.layers.#.self_attn.q_proj.*"},
    {ROLE_K, "decoder.layers.#.self_attn.k_proj.*"},
    {ROLE_V, "decoder.layers.#.self_attn.v_proj.*"},
    {ROLE_OUT, "decoder.layers.#.self_attn.out_proj.*"},
    {ROLE_FFN_NORM, "decoder.layers.#.final_layer_norm.*"},
    {ROLE_UP, "decoder.layers.#.fc1.*"},
    {ROLE_DOWN, "decoder.layers.#.fc2.*"},
    {ROLE_FINAL_NORM, "decoder.final_layer_norm.*"},
    {ROLE_PROJECT_OUT, "decoder.project_out.*"},
    {0},
};

static bool read_more(Draft *draft) {
    bool is_pre = true, lacks_final = false;
    bool ok = family_read(draft, "do_layer_norm_before", KEY_BOOL, &is_pre) &&
              family_read(draft, "_remove_final_layer_norm", KEY_BOOL, &lacks_final);
    draft->layer.attention_norms = draft->layer.ffn_norms = is_pre ? NORM_ON_INPUT : NORM_ON_SUM;
    draft->arch.norm.is_final = is_pre && !lacks_final;
    return ok;
}

const Family FAMILY_OPT = {
    .model_type = "opt",
    .prefixes = {"model."},
    .arch = {.kind = ARCH_DECODER,
             .vocab_size = 50272,
             .d_model = 768,
             .projection = PROJECT_TOKENS,
             .n_layers = {12},
             .norm = {NORM_LAYER, .eps = 1e-5},
             .positions = {POSITIONS_LEARNED, .n_positions = 2048, .offset = 2,
                           .skip_padding = true},
             .head.is_tied = true,
             .ids = {.start = 2, .eos = 2, .pad = 1}},
    .layer = {ALL_BIASES, .n_heads = 12, .d_ff = 3072, .activation = ACTIVATION_RELU},
    .keys = KEYS,
    .tensors = TENSORS,
    .heads = DECODER_HEADS,
    .read_more = read_more,
};
