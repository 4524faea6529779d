/* Phi-3 and Phi-4: Llama with fused projections, and LongRoPE on some or all of each head. */
#include "core/families/decoders/llama.h"

static const KeyRow KEYS[] = {
    LLAMA_KEYS,
    {"hidden_act", KEY_ACTIVATION, IN_LAYER(activation)},
    {"sliding_window", KEY_SIZE, IN_WINDOWS(length), .is_nullable = true},
    {"partial_rotary_factor", KEY_NUMBER, offsetof(Draft, rotary_share)},
    {"layer_types", KEY_FIXED, .only = "null"},
    {0},
};

static const TensorRow TENSORS[] = {
    {ROLE_EMBEDDING, "embed_tokens.weight"},
    {ROLE_EMBEDDING, "lm_head.weight", ONLY_IF_TIED},
    {ROLE_ATTENTION_NORM, "layers.#.input_layernorm.*"},
    {ROLE_Q, "layers.#.self_attn.qkv_proj.*", STORED_FUSED},
    {ROLE_K, "layers.#.self_attn.qkv_proj.*", STORED_FUSED},
    {ROLE_V, "layers.#.self_attn.qkv_proj.*", STORED_FUSED},
    {ROLE_OUT, "layers.#.self_attn.o_proj.*"},
    {ROLE_FFN_NORM, "layers.#.post_attention_layernorm.*"},
    {ROLE_GATE, "layers.#.mlp.gate_up_proj.*", STORED_FUSED},
    {ROLE_UP, "layers.#.mlp.gate_up_proj.*", STORED_FUSED},
    {ROLE_DOWN, "layers.#.mlp.down_proj.*"},
    {ROLE_FINAL_NORM, "norm.*"},
    {0},
};

const Family FAMILY_PHI3 = {
    .model_type = "phi3",
    .prefixes = {"model."},
    .arch = {LLAMA_ARCH, .vocab_size = 32064, .d_model = 3072, .n_layers = {32}, .norm.eps = 1e-5,
             .positions = {POSITIONS_ROTARY, .n_positions = 4096,
                           .rotaries[ROTARY_GLOBAL] = {.theta = 1e4,
                                                       .original_length = 4096,
                                                       .renews_cache = true}},
             .ids = {.start = 1, .eos = 32000, .pad = 32000}},
    .layer = {LLAMA_LAYER, PRE_NORM, .n_heads = 32, .d_ff = 8192},
    .rotary_share = 1,
    .keys = KEYS,
    .tensors = TENSORS,
    .heads = DECODER_HEADS,
    .read_more = family_read_rotary,
    .vary_layers = family_read_windows,
};
