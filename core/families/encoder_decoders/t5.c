/* T5, Flan-T5 and mT5: RMSNorm before each sublayer, only a relative bias, unscaled scores. */
#include "core/base/size.h"
#include "core/families/family.h"

static const KeyRow KEYS[] = {
    {"d_model", KEY_SIZE, IN_ARCH(d_model)},
    {"hidden_size", KEY_SIZE, IN_ARCH(d_model)},
    {"d_ff", KEY_SIZE, IN_LAYER(d_ff)},
    {"d_kv", KEY_SIZE, IN_LAYER(d_head)},
    {"head_dim", KEY_SIZE, IN_LAYER(d_head)},
    {"num_heads", KEY_SIZE, IN_LAYER(n_heads)},
    {"num_attention_heads", KEY_SIZE, IN_LAYER(n_heads)},
    {"num_layers", KEY_SIZE, IN_ARCH(n_layers[0])},
    {"num_hidden_layers", KEY_SIZE, IN_ARCH(n_layers[0])},
    {"num_layers", KEY_SIZE, IN_ARCH(n_layers[1])},
    {"num_decoder_layers", KEY_SIZE, IN_ARCH(n_layers[1])},
    {"layer_norm_epsilon", KEY_NUMBER, IN_ARCH(norm.eps)},
    {"relative_attention_num_buckets", KEY_SIZE, IN_ARCH(positions.buckets.n_buckets)},
    {"relative_attention_max_distance", KEY_SIZE, IN_ARCH(positions.buckets.max_distance)},
    {"decoder_start_token_id", KEY_ID, IN_ARCH(ids.start)},
    /* Older files say whether the output is scaled by saying whether the head is tied. */
    {"tie_word_embeddings", KEY_BOOL, IN_ARCH(head.scales_input)},
    {"scale_decoder_outputs", KEY_BOOL, IN_ARCH(head.scales_input)},
    {"is_causal", KEY_FIXED, .only = "true"},
    {0},
};

static const TensorRow TENSORS[] = {
    {ROLE_EMBEDDING, "@.embed_tokens.weight"},
    {ROLE_EMBEDDING, "shared.weight"},
    {ROLE_EMBEDDING, "encoder.embed_tokens.weight"},
    {ROLE_EMBEDDING, "decoder.embed_tokens.weight"},
    {ROLE_EMBEDDING, "lm_head.weight", ONLY_IF_TIED},
    {ROLE_RELATIVE_BIAS, "@.block.0.layer.0.SelfAttention.relative_attention_bias.weight"},
    {ROLE_ATTENTION_NORM, "@.block.#.layer.0.layer_norm.*"},
    {ROLE_Q, "@.block.#.layer.0.SelfAttention.q.*"},
    {ROLE_K, "@.block.#.layer.0.SelfAttention.k.*"},
    {ROLE_V, "@.block.#.layer.0.SelfAttention.v.*"},
    {ROLE_OUT, "@.block.#.layer.0.SelfAttention.o.*"},
    {ROLE_CROSS_NORM, "decoder.block.#.layer.1.layer_norm.*"},
    {ROLE_CROSS_Q, "decoder.block.#.layer.1.EncDecAttention.q.*"},
    {ROLE_CROSS_K, "decoder.block.#.layer.1.EncDecAttention.k.*"},
    {ROLE_CROSS_V, "decoder.block.#.layer.1.EncDecAttention.v.*"},
    {ROLE_CROSS_OUT, "decoder.block.#.layer.1.EncDecAttention.o.*"},
    {ROLE_FFN_NORM, "encoder.block.#.layer.1.layer_norm.*", ONLY_FIRST_STACK},
    {ROLE_GATE, "encoder.block.#.layer.1.DenseReluDense.wi_0.*", ONLY_FIRST_STACK},
    {ROLE_UP, "encoder.block.#.layer.1.DenseReluDense.wi.*", ONLY_FIRST_STACK | ONLY_IF_UNGATED},
    {ROLE_UP, "encoder.block.#.layer.1.DenseReluDense.wi_1.*", ONLY_FIRST_STACK | ONLY_IF_GATED},
    {ROLE_DOWN, "encoder.block.#.layer.1.DenseReluDense.wo.*", ONLY_FIRST_STACK},
    {ROLE_FFN_NORM, "decoder.block.#.layer.2.layer_norm.*", ONLY_SECOND_STACK},
    {ROLE_GATE, "decoder.block.#.layer.2.DenseReluDense.wi_0.*", ONLY_SECOND_STACK},
    {ROLE_UP, "decoder.block.#.layer.2.DenseReluDense.wi.*", ONLY_SECOND_STACK | ONLY_IF_UNGATED},
    {ROLE_UP, "decoder.block.#.layer.2.DenseReluDense.wi_1.*", ONLY_SECOND_STACK | ONLY_IF_GATED},
    {ROLE_DOWN, "decoder.block.#.layer.2.DenseReluDense.wo.*", ONLY_SECOND_STACK},
    {ROLE_FINAL_NORM, "@.final_layer_norm.*"},
    {0},
};

static const HeadRow HEADS[] = {
    {HEAD_VOCABULARY,
     "ForConditionalGeneration",
     {{ROLE_HEAD, "lm_head.*"}, {ROLE_HEAD, "shared.weight", ONLY_IF_TIED}},
     .may_lack_bias = true},
    {0},
};

/* These say again what `feed_forward_proj` says. Where they disagree with it, they win. */
static const KeyRow FEED_FORWARD_KEYS[] = {
    {"dense_act_fn", KEY_ACTIVATION, IN_LAYER(activation)},
    {"is_gated_act", KEY_BOOL, IN_LAYER(is_gated)},
    {0},
};

static bool read_feed_forward(Draft *draft, const char *usual) {
    static const struct {
        const char *name;
        bool is_gated;
        Activation activation;
    } kinds[] = {
        {"relu", false, ACTIVATION_RELU},           {"gelu", false, ACTIVATION_GELU},
        {"gated-relu", true, ACTIVATION_RELU},      {"gated-silu", true, ACTIVATION_SILU},
        {"gated-gelu", true, ACTIVATION_GELU_TANH},
    };
    const json_t *value = json_object_get(draft->config, "feed_forward_proj");
    const char *name = value ? json_string_value(value) : usual;
    WordList known = {0};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (name && strcmp(name, kinds[i].name) == 0) {
            draft->layer.is_gated = kinds[i].is_gated;
            draft->layer.activation = kinds[i].activation;
            return family_read_keys(draft->config, FEED_FORWARD_KEYS, draft, draft->error);
        }
        word_list_add(&known, kinds[i].name);
    }
    return family_refuse("feed_forward_proj", value, known.text, draft->error);
}

/* The tied head is always there, so tensors alone would hide a head of another kind. */
static bool read_stacks(Draft *draft) {
    const json_t *named = json_array_get(json_object_get(draft->config, "architectures"), 0);
    const char *name = json_is_string(named) ? json_string_value(named) : "";
    if (text_ends_with(name, "Classification") || text_ends_with(name, "QuestionAnswering"))
        return family_refuse("architectures", named, "T5 as a text-to-text model or an encoder",
                             draft->error);
    if (!text_ends_with(name, "EncoderModel"))
        return true;
    static const KeyRow keys[] = {{"is_decoder", KEY_FIXED, .only = "false"}, {0}};
    draft->arch.kind = ARCH_ENCODER;
    draft->arch.n_layers[1] = 0;
    draft->arch.head.is_tied = false;
    return family_read_keys(draft->config, keys, draft, draft->error);
}

static bool read_t5(Draft *draft) {
    return read_stacks(draft) && read_feed_forward(draft, "relu");
}

static bool read_mt5(Draft *draft) {
    draft->arch.head.scales_input = false; /* whatever the config says */
    return read_stacks(draft) && read_feed_forward(draft, "gated-gelu");
}

#define T5_ARCH                                          \
    .kind = ARCH_ENCODER_DECODER, .d_model = 512,        \
    .norm = {NORM_RMS, .eps = 1e-6, .is_final = true},   \
    .positions = {POSITIONS_NONE, .buckets = {32, 128}}, \
    .head = {.is_tied = true, .scales_input = true}, .ids = {.start = 0, .eos = 1, .pad = 0}

const Family FAMILY_T5 = {
    .model_type = "t5",
    .arch = {T5_ARCH, .vocab_size = 32128, .n_layers = {6, 6}},
    .layer = {PRE_NORM, .n_heads = 8, .d_head = 64, .scale = 1, .d_ff = 2048},
    .keys = KEYS,
    .tensors = TENSORS,
    .heads = HEADS,
    .read_more = read_t5,
};

const Family FAMILY_MT5 = {
    .model_type = "mt5",
    .arch = {T5_ARCH, .vocab_size = 250112, .n_layers = {8, 8}},
    .layer = {PRE_NORM, .n_heads = 6, .d_head = 64, .scale = 1, .d_ff = 1024},
    .keys = KEYS,
    .tensors = TENSORS,
    .heads = HEADS,
    .read_more = read_mt5,
};
