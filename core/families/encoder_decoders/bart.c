/* BART and Marian: the 2017 encoder-decoder. They differ in positions and the embeddings' norm. */
#include "core/families/family.h"

static const KeyRow KEYS[] = {
    {"d_model", KEY_SIZE, IN_ARCH(d_model)},
    {"hidden_size", KEY_SIZE, IN_ARCH(d_model)},
    {"encoder_ffn_dim", KEY_SIZE, IN_LAYER(d_ff)},
    {"encoder_attention_heads", KEY_SIZE, IN_LAYER(n_heads)},
    {"num_attention_heads", KEY_SIZE, IN_LAYER(n_heads)},
    {"encoder_layers", KEY_SIZE, IN_ARCH(n_layers[0])},
    {"num_hidden_layers", KEY_SIZE, IN_ARCH(n_layers[0])},
    {"decoder_layers", KEY_SIZE, IN_ARCH(n_layers[1])},
    {"activation_function", KEY_ACTIVATION, IN_LAYER(activation)},
    {"max_position_embeddings", KEY_SIZE, IN_ARCH(positions.n_positions)},
    {"scale_embedding", KEY_BOOL, IN_ARCH(scales_embeddings)},
    {"decoder_start_token_id", KEY_ID, IN_ARCH(ids.start)},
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
     {{ROLE_HEAD, "lm_head.weight"},
      {ROLE_HEAD, "shared.weight", ONLY_IF_TIED},
      {ROLE_HEAD, "final_logits_bias", ONLY_BIAS}},
     .may_lack_bias = true},
    {0},
};

#define BART_ARCH \
    .kind = ARCH_ENCODER_DECODER, .d_model = 1024, .n_layers = {12, 12}, .head.is_tied = true
#define BART_LAYER \
    { POST_NORM, ALL_BIASES, .n_heads = 16, .d_ff = 4096, .activation = ACTIVATION_GELU }

/* The decoder has sizes of its own. */
static bool vary_layers(Draft *draft) {
    LayerSpec defaults = BART_LAYER, *layer = &draft->layer;
    layer->n_heads = defaults.n_heads;
    layer->d_ff = defaults.d_ff;
    size_t n_ids = draft->arch.vocab_size;
    bool is_shared = true;
    bool ok = family_read(draft, "decoder_attention_heads", KEY_SIZE, &layer->n_heads) &&
              family_read(draft, "decoder_ffn_dim", KEY_SIZE, &layer->d_ff) &&
              family_read(draft, "decoder_vocab_size", KEY_SIZE, &n_ids) &&
              family_read(draft, "share_encoder_decoder_embeddings", KEY_BOOL, &is_shared);
    draft->arch.target_vocab_size = is_shared ? 0 : n_ids;
    for (size_t i = 0; i < draft->arch.n_layers[1]; i++)
        *arch_layer(&draft->arch, 1, i) = *layer;
    return ok && (!is_shared || n_ids == draft->arch.vocab_size ||
                  family_refuse("decoder_vocab_size",
                                json_object_get(draft->config, "decoder_vocab_size"),
                                "`vocab_size` for a shared table", draft->error));
}

const Family FAMILY_BART = {
    .model_type = "bart",
    .prefixes = {"model."},
    .arch =
        {
            BART_ARCH,
            .vocab_size = 50265,
            .norm = {NORM_LAYER, .eps = 1e-5, .on_embeddings = true},
            .positions = {POSITIONS_LEARNED, .n_positions = 1024, .offset = 2},
            .ids = {.start = 2, .eos = 2, .pad = 1},
            .targets_own_source = true,
        },
    .layer = BART_LAYER,
    .keys = KEYS,
    .tensors = TENSORS,
    .heads = HEADS,
    .vary_layers = vary_layers,
};

const Family FAMILY_MARIAN = {
    .model_type = "marian",
    .prefixes = {"model."},
    .arch =
        {
            BART_ARCH,
            .vocab_size = 58101,
            .norm = {NORM_LAYER, .eps = 1e-5},
            .positions = {POSITIONS_SINUSOIDAL, .n_positions = 1024,
                          .sinusoid = {10000, .in_halves = true}},
            .ids = {.start = 58100, .eos = 0, .pad = 58100},
        },
    .layer = BART_LAYER,
    .keys = KEYS,
    .tensors = TENSORS,
    .heads = HEADS,
    .vary_layers = vary_layers,
};
