/* Qwen2 is Llama with biases on q, k and v. Qwen3 has a norm on each head of q and k instead. */
#include "core/families/decoders/llama.h"

static const KeyRow QWEN2_KEYS[] = {
    LLAMA_KEYS,
    WHOLE_ROTARY_KEY,
    {"hidden_act", KEY_ACTIVATION, IN_LAYER(activation)},
    {"sliding_window", KEY_SIZE, IN_WINDOWS(length), .is_nullable = true},
    {"max_window_layers", KEY_COUNT, IN_WINDOWS(first)},
    {0},
};

static const KeyRow QWEN3_KEYS[] = {
    LLAMA_KEYS,
    WHOLE_ROTARY_KEY,
    ATTENTION_BIAS_KEYS,
    {"hidden_act", KEY_ACTIVATION, IN_LAYER(activation)},
    {"sliding_window", KEY_SIZE, IN_WINDOWS(length), .is_nullable = true},
    {"max_window_layers", KEY_COUNT, IN_WINDOWS(first)},
    {0},
};

/* Published files give a window, and switch it off. */
static bool read_more(Draft *draft) {
    bool slides = false;
    bool ok = family_read(draft, "use_sliding_window", KEY_BOOL, &slides);
    if (!slides)
        draft->windows.length = 0;
    return ok && family_read_rotary(draft);
}

#define QWEN_ARCH                                                                          \
    LLAMA_ARCH, .vocab_size = 151936, .d_model = 4096, .n_layers = {32}, .norm.eps = 1e-6, \
                LLAMA_POSITIONS(32768, 1e4), .ids = {NO_ID, NO_ID, NO_ID}
#define QWEN_LAYER LLAMA_LAYER, PRE_NORM, .n_heads = 32, .n_key_heads = 32, .d_ff = 22016

const Family FAMILY_QWEN2 = {
    .model_type = "qwen2",
    .prefixes = {"model.", "transformer."},
    .arch = {QWEN_ARCH},
    .layer = {QWEN_LAYER, .has_qkv_bias = true},
    .windows = {.length = 4096, .first = 28},
    .keys = QWEN2_KEYS,
    .tensors = LLAMA_TENSORS,
    .heads = DECODER_HEADS,
    .read_more = read_more,
    .vary_layers = family_read_windows,
};

const Family FAMILY_QWEN3 = {
    .model_type = "qwen3",
    .prefixes = {"model.", "transformer."},
    .arch = {QWEN_ARCH},
    .layer = {QWEN_LAYER, .d_head = 128, .qk_norm = QK_NORM_HEAD},
    .windows = {.length = 4096, .first = 28},
    .keys = QWEN3_KEYS,
    .tensors = LLAMA_TENSORS,
    .heads = DECODER_HEADS,
    .read_more = read_more,
    .vary_layers = family_read_windows,
};
