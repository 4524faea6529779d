/* SmolLM3: Llama in which every fourth layer has no positions. Those layers may have a window. */
#include "core/families/decoders/llama.h"
#include "core/io/json_value.h"

static const KeyRow KEYS[] = {
    LLAMA_KEYS,
    WHOLE_ROTARY_KEY,
    ATTENTION_BIAS_KEYS,
    {"hidden_act", KEY_ACTIVATION, IN_LAYER(activation)},
    {"mlp_bias", KEY_BOOL, IN_LAYER(has_ffn_bias)},
    {"sliding_window", KEY_SIZE, IN_WINDOWS(length), .is_nullable = true},
    {0},
};

/* In spite of its name, `no_rope_layers` has 1 for a layer that rotates. */
static bool vary_layers(Draft *draft) {
    const json_t *list = json_value_member(draft->config, "no_rope_layers");
    size_t interval = 4;
    bool slides = false;
    if (!family_read(draft, "no_rope_layer_interval", KEY_SIZE, &interval) ||
        !family_read(draft, "use_sliding_window", KEY_BOOL, &slides))
        return false;
    for (size_t i = 0; i < draft->arch.n_layers[0]; i++) {
        const json_t *item = json_array_get(list, i);
        if (list && !json_is_integer(item))
            return family_refuse("no_rope_layers", list, "a 0 or a 1 for each layer", draft->error);
        if (list ? json_integer_value(item) == 0 : (i + 1) % interval == 0) {
            draft->arch.layers[i].rotary = ROTARY_NONE;
            draft->arch.layers[i].window = slides ? draft->windows.length : 0;
        }
    }
    return family_read_windows(draft);
}

const Family FAMILY_SMOLLM3 = {
    .model_type = "smollm3",
    .prefixes = {"model.", "transformer."},
    .arch = {LLAMA_ARCH, .vocab_size = 128256, .d_model = 2048, .n_layers = {36}, .norm.eps = 1e-6,
             LLAMA_POSITIONS(32768, 2e6), .head.is_tied = true,
             .ids = {.start = 128000, .eos = 128001, .pad = 128004}},
    .layer = {LLAMA_LAYER, PRE_NORM, .n_heads = 16, .n_key_heads = 4, .d_ff = 11008},
    .windows = {.first = SIZE_MAX}, /* no pattern of their own: see vary_layers */
    .keys = KEYS,
    .tensors = LLAMA_TENSORS,
    .heads = DECODER_HEADS,
    .read_more = family_read_rotary,
    .vary_layers = vary_layers,
};
