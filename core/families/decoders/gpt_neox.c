/* GPT-NeoX and Pythia: attention beside the feed-forward, and rotary positions on part of a head.
 */
#include "core/families/family.h"

static const KeyRow KEYS[] = {
    {"hidden_size", KEY_SIZE, IN_ARCH(d_model)},
    {"intermediate_size", KEY_SIZE, IN_LAYER(d_ff)},
    {"num_attention_heads", KEY_SIZE, IN_LAYER(n_heads)},
    {"num_hidden_layers", KEY_SIZE, IN_ARCH(n_layers[0])},
    {"hidden_act", KEY_ACTIVATION, IN_LAYER(activation)},
    {"layer_norm_eps", KEY_NUMBER, IN_ARCH(norm.eps)},
    {"max_position_embeddings", KEY_SIZE, IN_ARCH(positions.n_positions)},
    {"use_parallel_residual", KEY_BOOL, IN_LAYER(is_parallel)},
    {"attention_bias", KEY_BOOL, IN_LAYER(has_qkv_bias)},
    {"attention_bias", KEY_BOOL, IN_LAYER(has_out_bias)},
    {"rotary_emb_base", KEY_NUMBER, IN_ROTARY(GLOBAL, theta)},
    {"rotary_pct", KEY_NUMBER, offsetof(Draft, rotary_share)},
    {"original_max_position_embeddings", KEY_SIZE, IN_ROTARY(GLOBAL, original_length)},
    {"bos_token_id", KEY_ID, IN_ARCH(ids.start)},
    {"is_causal", KEY_FIXED, .only = "true"},
    {0},
};

static const TensorRow TENSORS[] = {
    {ROLE_EMBEDDING, "embed_in.weight"},
    {ROLE_EMBEDDING, "embed_out.weight", ONLY_IF_TIED},
    {ROLE_ATTENTION_NORM, "layers.#.input_layernorm.*"},
    {ROLE_Q, "layers.#.attention.query_key_value.*", STORED_INTERLEAVED},
    {ROLE_K, "layers.#.attention.query_key_value.*", STORED_INTERLEAVED},
    {ROLE_V, "layers.#.attention.query_key_value.*", STORED_INTERLEAVED},
    {ROLE_OUT, "layers.#.attention.dense.*"},
    {ROLE_FFN_NORM, "layers.#.post_attention_layernorm.*"},
    {ROLE_UP, "layers.#.mlp.dense_h_to_4h.*"},
    {ROLE_DOWN, "layers.#.mlp.dense_4h_to_h.*"},
    {ROLE_FINAL_NORM, "final_layer_norm.*"},
    {0},
};

const Family FAMILY_GPT_NEOX = {
    .model_type = "gpt_neox",
    .prefixes = {"gpt_neox."},
    .arch = {.kind = ARCH_DECODER,
             .vocab_size = 50432,
             .d_model = 6144,
             .n_layers = {44},
             .norm = {NORM_LAYER, .eps = 1e-5, .is_final = true},
             .positions = {POSITIONS_ROTARY, .n_positions = 2048,
                           .rotaries[ROTARY_GLOBAL].theta = 1e4},
             .ids = {.start = 0, .eos = 2, .pad = NO_ID}},
    .layer = {PRE_NORM, ALL_BIASES, .n_heads = 64, .rotary = ROTARY_GLOBAL, .d_ff = 24576,
              .activation = ACTIVATION_GELU, .is_parallel = true, .has_huge_scores = true},
    .rotary_share = 0.25,
    .keys = KEYS,
    .tensors = TENSORS,
    .heads = DECODER_HEADS,
    .read_more = family_read_rotary,
};
