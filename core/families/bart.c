/* BART and Marian: the 2017 encoder-decoder. They differ in positions and the embeddings' norm. */
#include "core/families/family.h"

static const KeyRow KEYS[] = {
    {"d_model", KEY_SIZE, IN_ARCH(d_model)},
    {"encoder_ffn_dim", KEY_SIZE, IN_ARCH(d_ff)},
    {"decoder_ffn_dim", KEY_SAME, IN_ARCH(d_ff)},
    {"encoder_attention_heads", KEY_SIZE, IN_ARCH(n_heads)},
    {"decoder_attention_heads", KEY_SAME, IN_ARCH(n_heads)},
    {"encoder_layers", KEY_SIZE, IN_ARCH(n_layers[0])},
    {"decoder_layers", KEY_SIZE, IN_ARCH(n_layers[1])},
    {"activation_function", KEY_ACTIVATION, IN_ARCH(activation)},
    {"max_position_embeddings", KEY_SIZE, IN_ARCH(positions.n_positions)},
    {"scale_embedding", KEY_BOOL, IN_ARCH(scales_embeddings)},
    {"decoder_start_token_id", KEY_ID, IN_ARCH(ids.start)},
    {"share_encoder_decoder_embeddings", KEY_FIXED, .only = "true"},
    {"decoder_vocab_size", KEY_SAME, IN_ARCH(vocab_size)},
    {"normalize_before", KEY_FIXED, .only = "false"},
    {"add_final_layer_norm", KEY_FIXED, .only = "false"},
    {"is_causal", KEY_FIXED, .only = "true"},
    {0},
};

static const TensorRow TENSORS[] = {
    {ROLE_EMBEDDING, "@.embed_tokens.weight"},
    {ROLE_EMBEDDING, "shared.weight"},
    {ROLE_EMBEDDING, "decoder.embed_tokens.weight"},
    {ROLE_EMBEDDING, "lm_head.weight", ONLY_IF_TIED},
    {ROLE_POSITIONS, "@.embed_positions.weight"},
    {ROLE_EMBEDDING_NORM, "@.layernorm_embedding.*"},
    {ROLE_Q, "@.layers.#.self_attn.q_proj.*"},
    {ROLE_K, "@.layers.#.self_attn.k_proj.*"},
    {ROLE_V, "@.layers.#.self_attn.v_proj.*"},
    {ROLE_OUT, "@.layers.#.self_attn.out_proj.*"},
    {ROLE_ATTENTION_NORM, "@.layers.#.self_attn_layer_norm.*"},
    {ROLE_CROSS_Q, "@.layers.#.encoder_attn.q_proj.*"},
    {ROLE_CROSS_K, "@.layers.#.encoder_attn.k_proj.*"},
    {ROLE_CROSS_V, "@.layers.#.encoder_attn.v_proj.*"},
    {ROLE_CROSS_OUT, "@.layers.#.encoder_attn.out_proj.*"},
    {ROLE_CROSS_NORM, "@.layers.#.encoder_attn_layer_norm.*"},
    {ROLE_UP, "@.layers.#.fc1.*"},
    {ROLE_DOWN, "@.layers.#.fc2.*"},
    {ROLE_FFN_NORM, "@.layers.#.final_layer_norm.*"},
    {0},
};

static const HeadRow HEADS[] = {
    {HEAD_SEQUENCE,
     "ForSequenceClassification",
     {{ROLE_HEAD_TRANSFORM, "classification_head.dense.*"},
      {ROLE_HEAD, "classification_head.out_proj.*"}},
     .transform = ACTIVATION_TANH,
     .pick = PICK_LAST_EOS},
    {HEAD_SPAN, "ForQuestionAnswering", {{ROLE_HEAD, "qa_outputs.*"}}},
    {HEAD_VOCABULARY,
     "ForConditionalGeneration",
     {{ROLE_HEAD, "lm_head.weight"}, {ROLE_HEAD, "final_logits_bias", ONLY_BIAS}},
     .may_lack_bias = true},
    {0},
};

#define BART_LARGE                                                                   \
    .kind = ARCH_ENCODER_DECODER, .d_model = 1024, .d_ff = 4096, .n_heads = 16,      \
    .n_layers = {12, 12}, .activation = ACTIVATION_GELU, .has_attention_bias = true, \
    .has_ffn_bias = true, .scales_scores = true, .head = {.is_tied = true}

const Family FAMILY_BART = {
    .model_type = "bart",
    .prefixes = {"model."},
    .defaults =
        {
            BART_LARGE,
            .vocab_size = 50265,
            .norm = {NORM_LAYER, NORM_AFTER, 1e-5, .on_embeddings = true},
            .positions = {POSITIONS_LEARNED, .n_positions = 1024, .offset = 2},
            .ids = {.start = 2, .eos = 2, .pad = 1},
            .targets_own_source = true,
        },
    .keys = KEYS,
    .tensors = TENSORS,
    .heads = HEADS,
};

const Family FAMILY_MARIAN = {
    .model_type = "marian",
    .prefixes = {"model."},
    .defaults =
        {
            BART_LARGE,
            .vocab_size = 58101,
            .norm = {NORM_LAYER, NORM_AFTER, 1e-5},
            .positions = {POSITIONS_SINUSOIDAL, .n_positions = 1024,
                          .sinusoid = {10000, .in_halves = true}},
            .ids = {.start = 58100, .eos = 0, .pad = 58100},
        },
    .keys = KEYS,
    .tensors = TENSORS,
    .heads = HEADS,
};
