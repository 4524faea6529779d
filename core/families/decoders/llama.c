/* Llama: RMSNorm before each sublayer, rotary positions, a gated feed-forward, grouped keys. */
#include "core/families/decoders/llama.h"

static const KeyRow KEYS[] = {
    LLAMA_KEYS,
    WHOLE_ROTARY_KEY,
    ATTENTION_BIAS_KEYS,
    {"hidden_act", KEY_ACTIVATION, IN_LAYER(activation)},
    {"mlp_bias", KEY_BOOL, IN_LAYER(has_ffn_bias)},
    {0},
};

const TensorRow LLAMA_TENSORS[] = {
    LLAMA_PROJECTIONS,
    {ROLE_ATTENTION_NORM, "layers.#.input_layernorm.*"},
    {ROLE_FFN_NORM, "layers.#.post_attention_layernorm.*"},
    {0},
};

const Family FAMILY_LLAMA = {
    .model_type = "llama",
    .prefixes = {"model.", "transformer."},
    .arch = {LLAMA_ARCH, .vocab_size = 32000, .d_model = 4096, .n_layers = {32}, .norm.eps = 1e-6,
             LLAMA_POSITIONS(2048, 1e4), .ids = {.start = 1, .eos = 2, .pad = NO_ID}},
    .layer = {LLAMA_LAYER, PRE_NORM, .n_heads = 32, .d_ff = 11008},
    .keys = KEYS,
    .tensors = LLAMA_TENSORS,
    .heads = DECODER_HEADS,
    .read_more = family_read_rotary,
};
