/* GPT-Neo and TinyStories: GPT-2 with unscaled scores, and a window in every other layer. */
#include "core/families/family.h"
#include "core/io/json_value.h"

static const KeyRow KEYS[] = {
    {"hidden_size", KEY_SIZE, IN_ARCH(d_model)},
    {"intermediate_size", KEY_SIZE, IN_LAYER(d_ff)},
    {"num_heads", KEY_SIZE, IN_LAYER(n_heads)},
    {"num_attention_heads", KEY_SIZE, IN_LAYER(n_heads)},
    {"num_layers", KEY_SIZE, IN_ARCH(n_layers[0])},
    {"num_hidden_layers", KEY_SIZE, IN_ARCH(n_layers[0])},
    {"activation_function", KEY_ACTIVATION, IN_LAYER(activation)},
    {"layer_norm_epsilon", KEY_NUMBER, IN_ARCH(norm.eps)},
    {"max_position_embeddings", KEY_SIZE, IN_ARCH(positions.n_positions)},
    {"window_size", KEY_SIZE, IN_WINDOWS(length)},
    {"bos_token_id", KEY_ID, IN_ARCH(ids.start)},
    {"layer_types", KEY_FIXED, .only = "null"},
    {"is_causal", KEY_FIXED, .only = "true"},
    {0},
};

static const TensorRow TENSORS[] = {
    {ROLE_EMBEDDING, "wte.weight"},
    {ROLE_EMBEDDING, "lm_head.weight", ONLY_IF_TIED},
    {ROLE_POSITIONS, "wpe.weight"},
    {ROLE_ATTENTION_NORM, "h.#.ln_1.*"},
    {ROLE_Q, "h.#.attn.attention.q_proj.*"},
    {ROLE_K, "h.#.attn.attention.k_proj.*"},
    {ROLE_V, "h.#.attn.attention.v_proj.*"},
    {ROLE_OUT, "h.#.attn.attention.out_proj.*"},
    {ROLE_FFN_NORM, "h.#.ln_2.*"},
    {ROLE_UP, "h.#.mlp.c_fc.*"},
    {ROLE_DOWN, "h.#.mlp.c_proj.*"},
    {ROLE_FINAL_NORM, "ln_f.*"},
    {0},
};

static bool read_more(Draft *draft) {
    if (draft->layer.d_ff == 0)
        draft->layer.d_ff = 4 * draft->arch.d_model;
    return true;
}

/* [[["global", "local"], 2]] stands for ["global", "local", "global", "local"]. */
static json_t *expand(const json_t *runs, size_t most) {
    json_t *types = json_array();
    for (size_t i = 0; i < json_array_size(runs); i++) {
        json_t *pattern = json_array_get(json_array_get(runs, i), 0);
        json_int_t n = json_integer_value(json_array_get(json_array_get(runs, i), 1));
        while (n-- > 0 && json_array_size(pattern) > 0 && json_array_size(types) <= most)
            if (json_array_extend(types, pattern) != 0)
                return types;
    }
    return types;
}

/* `attention_layers` is `attention_types` spelt out, and wins. */
static bool vary_layers(Draft *draft) {
    const json_t *listed = json_value_member(draft->config, "attention_layers");
    const json_t *runs = json_value_member(draft->config, "attention_types");
    if (listed)
        return family_read_window_list(draft, "attention_layers", listed, "global", "local");
    if (!runs)
        return family_read_windows(draft);
    json_t *types = expand(runs, draft->arch.n_layers[0]);
    bool ok = family_read_window_list(draft, "attention_types", types, "global", "local");
    json_decref(types);
    return ok;
}

const Family FAMILY_GPT_NEO = {
    .model_type = "gpt_neo",
    .prefixes = {"transformer."},
    .arch = {.kind = ARCH_DECODER,
             .vocab_size = 50257,
             .types_are_tokens = true,
             .d_model = 2048,
             .n_layers = {24},
             .norm = {NORM_LAYER, .eps = 1e-5, .is_final = true},
             .positions = {POSITIONS_LEARNED, .n_positions = 2048},
             .head.is_tied = true,
             .ids = {.start = 50256, .eos = 50256, .pad = NO_ID}},
    .layer = {PRE_NORM, .n_heads = 16, .scale = 1, .has_out_bias = true,
              .activation = ACTIVATION_GELU_TANH, .has_ffn_bias = true},
    .windows = {.length = 256, .period = 2},
    .keys = KEYS,
    .tensors = TENSORS,
    .heads = DECODER_HEADS,
    .read_more = read_more,
    .vary_layers = vary_layers,
};
