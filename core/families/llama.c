/* Llama: RMSNorm before each sublayer, rotary positions, a gated feed-forward, grouped keys. */
#include "core/families/family.h"
#include "core/io/json_value.h"

static const KeyRow KEYS[] = {
    {"hidden_size", KEY_SIZE, IN_ARCH(d_model)},
    {"intermediate_size", KEY_SIZE, IN_LAYER(d_ff)},
    {"num_attention_heads", KEY_SIZE, IN_LAYER(n_heads)},
    {"num_key_value_heads", KEY_SIZE, IN_LAYER(n_key_heads)},
    {"head_dim", KEY_SIZE, IN_LAYER(d_head)},
    {"num_hidden_layers", KEY_SIZE, IN_ARCH(n_layers[0])},
    {"hidden_act", KEY_ACTIVATION, IN_LAYER(activation)},
    {"rms_norm_eps", KEY_NUMBER, IN_ARCH(norm.eps)},
    {"max_position_embeddings", KEY_SIZE, IN_ARCH(positions.n_positions)},
    {"attention_bias", KEY_BOOL, IN_LAYER(has_attention_bias)},
    {"mlp_bias", KEY_BOOL, IN_LAYER(has_ffn_bias)},
    {"bos_token_id", KEY_ID, IN_ARCH(ids.start)},
    {"rope_theta", KEY_NUMBER, IN_ARCH(positions.rotary.theta)},
    {"partial_rotary_factor", KEY_FIXED, .only = "1.0"},
    {"rope_interleaved", KEY_FIXED, .only = "false"},
    {"is_causal", KEY_FIXED, .only = "true"},
    {0},
};

/* Under `rope_parameters`, or in older files `rope_scaling`. */
static const KeyRow ROTARY_KEYS[] = {
    {"rope_theta", KEY_NUMBER, IN_ARCH(positions.rotary.theta)},
    {"factor", KEY_NUMBER, IN_ARCH(positions.rotary.factor)},
    {"low_freq_factor", KEY_NUMBER, IN_ARCH(positions.rotary.low_factor)},
    {"high_freq_factor", KEY_NUMBER, IN_ARCH(positions.rotary.high_factor)},
    {"original_max_position_embeddings", KEY_SIZE, IN_ARCH(positions.rotary.original_length)},
    {"partial_rotary_factor", KEY_FIXED, .only = "1.0"},
    {0},
};

static const TensorRow TENSORS[] = {
    {ROLE_EMBEDDING, "embed_tokens.weight"},
    {ROLE_EMBEDDING, "lm_head.weight", ONLY_IF_TIED},
    {ROLE_ATTENTION_NORM, "layers.#.input_layernorm.*"},
    {ROLE_Q, "layers.#.self_attn.q_proj.*"},
    {ROLE_K, "layers.#.self_attn.k_proj.*"},
    {ROLE_V, "layers.#.self_attn.v_proj.*"},
    {ROLE_OUT, "layers.#.self_attn.o_proj.*"},
    {ROLE_FFN_NORM, "layers.#.post_attention_layernorm.*"},
    {ROLE_GATE, "layers.#.mlp.gate_proj.*"},
    {ROLE_UP, "layers.#.mlp.up_proj.*"},
    {ROLE_DOWN, "layers.#.mlp.down_proj.*"},
    {ROLE_FINAL_NORM, "norm.*"},
    {0},
};

/* As in transformers, the older key wins unless it is empty. */
static const char *rotary_key(const json_t *config) {
    const json_t *older = json_value_member(config, "rope_scaling");
    bool is_empty = !older || (json_is_object(older) && json_object_size(older) == 0);
    return is_empty ? "rope_parameters" : "rope_scaling";
}

static bool read_rotary(Draft *draft) {
    const json_t *config = draft->config;
    Error *error = draft->error;
    static const char *const scalings[] = {"default", "linear", "llama3"};
    const char *key = rotary_key(config);
    const json_t *settings = json_value_member(config, key);
    if (settings && !json_is_object(settings))
        return family_refuse(key, settings, "an object of settings", error);
    const json_t *type = json_object_get(settings, "rope_type");
    type = type ? type : json_object_get(settings, "type");

    Rotary *rotary = &draft->arch.positions.rotary;
    rotary->original_length = draft->arch.positions.n_positions;
    for (rotary->scaling = ROTARY_PLAIN; rotary->scaling <= ROTARY_LLAMA3; rotary->scaling++)
        if (!type ||
            (json_is_string(type) && !strcmp(json_string_value(type), scalings[rotary->scaling])))
            return family_read_keys(settings, ROTARY_KEYS, draft, error);
    return family_refuse("rope_type", type, "default, linear and llama3", error);
}

const Family FAMILY_LLAMA = {
    .model_type = "llama",
    .prefixes = {"model.", "transformer."},
    .arch =
        {
            .kind = ARCH_DECODER,
            .vocab_size = 32000,
            .d_model = 4096,
            .n_layers = {32},
            .norm = {NORM_RMS, .eps = 1e-6, .is_final = true},
            .positions =
                {POSITIONS_ROTARY, .n_positions = 2048,
                 .rotary = {.theta = 10000, .factor = 1, .low_factor = 1, .high_factor = 4}},
            .ids = {.start = 1, .eos = 2, .pad = NO_ID},
        },
    .layer = {.d_ff = 11008,
              .n_heads = 32,
              .activation = ACTIVATION_SILU,
              .is_gated = true,
              .norm = NORM_BEFORE},
    .keys = KEYS,
    .tensors = TENSORS,
    .heads = DECODER_HEADS,
    .read_more = read_rotary,
};
