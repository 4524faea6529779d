/* OLMo 2: norms on what a sublayer adds, not on what it reads, and on q and k across heads. */
#include "core/families/decoders/llama.h"

static const KeyRow KEYS[] = {
    LLAMA_KEYS,
    WHOLE_ROTARY_KEY,
    ATTENTION_BIAS_KEYS,
    {"hidden_act", KEY_ACTIVATION, IN_LAYER(activation)},
    {0},
};

static const TensorRow TENSORS[] = {
    LLAMA_PROJECTIONS,
    {ROLE_ATTENTION_OUTPUT_NORM, "layers.#.post_attention_layernorm.*"},
    {ROLE_FFN_OUTPUT_NORM, "layers.#.post_feedforward_layernorm.*"},
    {0},
};

const Family FAMILY_OLMO2 = {
    .model_type = "olmo2",
    .prefixes = {"model."},
    .arch = {LLAMA_ARCH, .vocab_size = 50304, .d_model = 4096, .n_layers = {32}, .norm.eps = 1e-5,
             LLAMA_POSITIONS(2048, 1e4), .ids = {.start = NO_ID, .eos = 50279, .pad = 1}},
    .layer = {LLAMA_LAYER, NORMS(NORM_ON_OUTPUT), .n_heads = 32, .d_ff = 11008,
              .qk_norm = QK_NORM_ALL},
    .keys = KEYS,
    .tensors = TENSORS,
    .heads = DECODER_HEADS,
    .read_more = family_read_rotary,
};
