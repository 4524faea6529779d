/* Mistral: Llama with a sliding window, in every layer unless `layer_types` says otherwise. */
#include "core/families/decoders/llama.h"

static const KeyRow KEYS[] = {
    LLAMA_KEYS,
    WHOLE_ROTARY_KEY,
    {"hidden_act", KEY_ACTIVATION, IN_LAYER(activation)},
    {"sliding_window", KEY_SIZE, IN_WINDOWS(length), .is_nullable = true},
    {0},
};

const Family FAMILY_MISTRAL = {
    .model_type = "mistral",
    .prefixes = {"model.", "transformer."},
    .arch = {LLAMA_ARCH, .vocab_size = 32000, .d_model = 4096, .n_layers = {32}, .norm.eps = 1e-6,
             LLAMA_POSITIONS(131072, 1e4), .ids = {.start = 1, .eos = 2, .pad = NO_ID}},
    .layer = {LLAMA_LAYER, PRE_NORM, .n_heads = 32, .n_key_heads = 8, .d_ff = 14336},
    .windows = {.length = 4096},
    .keys = KEYS,
    .tensors = LLAMA_TENSORS,
    .heads = DECODER_HEADS,
    .read_more = family_read_rotary,
    .vary_layers = family_read_windows,
};
