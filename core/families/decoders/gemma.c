/*
 * Gemma 2 and 3: a norm on both sides of each sublayer, and windows in most layers. Gemma 2 has
 * soft caps; Gemma 3 has norms on q and k instead, and a rotary table for each type of layer.
 */
#include <math.h>

#include "core/families/decoders/llama.h"

static const KeyRow GEMMA2_KEYS[] = {
    LLAMA_KEYS,
    WHOLE_ROTARY_KEY,
    ATTENTION_BIAS_KEYS,
    {"hidden_activation", KEY_ACTIVATION, IN_LAYER(activation)},
    {"sliding_window", KEY_SIZE, IN_WINDOWS(length), .is_nullable = true},
    {"final_logit_softcapping", KEY_NUMBER, IN_ARCH(head.soft_cap), .is_nullable = true},
    {"attn_logit_softcapping", KEY_NUMBER, IN_LAYER(soft_cap), .is_nullable = true},
    {"use_bidirectional_attention", KEY_FIXED, .only = "false"},
    {0},
};

static const KeyRow GEMMA3_KEYS[] = {
    LLAMA_KEYS,
    WHOLE_ROTARY_KEY,
    ATTENTION_BIAS_KEYS,
    {"hidden_activation", KEY_ACTIVATION, IN_LAYER(activation)},
    {"sliding_window", KEY_SIZE, IN_WINDOWS(length), .is_nullable = true},
    {"final_logit_softcapping", KEY_NUMBER, IN_ARCH(head.soft_cap), .is_nullable = true},
    {"sliding_window_pattern", KEY_SIZE, IN_WINDOWS(period)},
    {"rope_local_base_freq", KEY_NUMBER, IN_ROTARY(LOCAL, theta)},
    {"attn_logit_softcapping", KEY_FIXED, .only = "null"}, /* transformers reads and ignores it */
    {0},
};

static const TensorRow TENSORS[] = {
    LLAMA_PROJECTIONS,
    {ROLE_ATTENTION_NORM, "layers.#.input_layernorm.*"},
    {ROLE_ATTENTION_OUTPUT_NORM, "layers.#.post_attention_layernorm.*"},
    {ROLE_FFN_NORM, "layers.#.pre_feedforward_layernorm.*"},
    {ROLE_FFN_OUTPUT_NORM, "layers.#.post_feedforward_layernorm.*"},
    {0},
};

static bool read_scale(Draft *draft) {
    double scalar = 256;
    bool ok = family_read(draft, "query_pre_attn_scalar", KEY_NUMBER, &scalar);
    draft->layer.scale = 1 / sqrt(scalar);
    return ok;
}

static bool read_gemma2(Draft *draft) {
    return read_scale(draft) && family_read_rotary(draft);
}

/* The embedding models look both ways, half a window in each. */
static bool read_gemma3(Draft *draft) {
    bool is_encoder = false;
    bool ok = family_read(draft, "use_bidirectional_attention", KEY_BOOL, &is_encoder);
    if (is_encoder) {
        draft->arch.kind = ARCH_ENCODER;
        draft->windows.length = draft->windows.length / 2 + 1;
    }
    return ok && read_scale(draft) && family_read_two_rotaries(draft, false);
}

/* Beside an image encoder, transformers leaves the logits uncapped. */
static bool read_text_half(Draft *draft) {
    draft->arch.head.soft_cap = 0;
    return read_gemma3(draft);
}

/* What all three start from. Each adds its vocabulary and positions. */
#define GEMMA_ARCH                                                                      \
    .kind = ARCH_DECODER, .d_model = 2304, .scales_embeddings = true, .n_layers = {26}, \
    .norm = {NORM_RMS, .eps = 1e-6, .is_final = true, .is_zero_centred = true},         \
    .head.is_tied = true, .ids = {.start = 2, .eos = 1, .pad = 0}
#define GEMMA_LAYER                                                                       \
    .n_heads = 8, .n_key_heads = 4, .d_head = 256, .rotary = ROTARY_GLOBAL, .d_ff = 9216, \
    .activation = ACTIVATION_GELU_TANH, .is_gated = true,                                 \
    .attention_norms = NORM_ON_INPUT | NORM_ON_OUTPUT, .ffn_norms = NORM_ON_INPUT | NORM_ON_OUTPUT

const Family FAMILY_GEMMA2 = {
    .model_type = "gemma2",
    .prefixes = {"model."},
    .arch = {GEMMA_ARCH, .vocab_size = 256000, LLAMA_POSITIONS(8192, 1e4), .head.soft_cap = 30},
    .layer = {GEMMA_LAYER, .soft_cap = 50},
    .windows = {.length = 4096, .period = 2, .shift = 1},
    .keys = GEMMA2_KEYS,
    .tensors = TENSORS,
    .heads = DECODER_HEADS,
    .read_more = read_gemma2,
    .vary_layers = family_read_windows,
};

const Family FAMILY_GEMMA3_TEXT = {
    .model_type = "gemma3_text",
    .prefixes = {"model."},
    .arch = {GEMMA_ARCH, .vocab_size = 262208,
             .positions = {POSITIONS_ROTARY, .n_positions = 131072,
                           .rotaries = {[ROTARY_GLOBAL].theta = 1e6, [ROTARY_LOCAL].theta = 1e4}}},
    .layer = {GEMMA_LAYER, .qk_norm = QK_NORM_HEAD},
    .windows = {.length = 4096, .period = 6, .shift = 1},
    .keys = GEMMA3_KEYS,
    .tensors = TENSORS,
    .heads = DECODER_HEADS,
    .read_more = read_gemma3,
    .vary_layers = family_read_windows,
};

/* The same network, stored beside an image encoder. */
const Family FAMILY_GEMMA3 = {
    .model_type = "gemma3",
    .section = "text_config",
    .prefixes = {"language_model.model.", "model.language_model.", "language_model."},
    .unused_parts = {"vision_tower.", "multi_modal_projector."},
    .arch = {GEMMA_ARCH, .vocab_size = 262208,
             .positions = {POSITIONS_ROTARY, .n_positions = 131072,
                           .rotaries = {[ROTARY_GLOBAL].theta = 1e6, [ROTARY_LOCAL].theta = 1e4}}},
    .layer = {GEMMA_LAYER, .qk_norm = QK_NORM_HEAD},
    .windows = {.length = 4096, .period = 6, .shift = 1},
    .keys = GEMMA3_KEYS,
    .tensors = TENSORS,
    .heads = DECODER_HEADS,
    .read_more = read_text_half,
    .vary_layers = family_read_windows,
};
