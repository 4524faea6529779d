/* Reformer: local and LSH layers, two reversible streams, and positions on a grid. */
#include "core/variants/reformer/reformer.h"
#include "core/families/decoders/reformer_layers.h"

static const KeyRow KEYS[] = {
    {"hidden_size", KEY_SIZE, IN_ARCH(d_model)},
    {"feed_forward_size", KEY_SIZE, IN_LAYER(d_ff)},
    {"num_attention_heads", KEY_SIZE, IN_LAYER(n_heads)},
    {"attention_head_size", KEY_SIZE, IN_LAYER(d_head)},
    {"max_position_embeddings", KEY_SIZE, IN_ARCH(positions.n_positions)},
    {"hidden_act", KEY_ACTIVATION, IN_LAYER(activation)},
    {"layer_norm_eps", KEY_NUMBER, IN_ARCH(norm.eps)},
    {"bos_token_id", KEY_ID, IN_ARCH(ids.start)},
    {0},
};

#define LAYER "encoder.layers.#."

static const TensorRow TENSORS[] = {
    {ROLE_EMBEDDING, "embeddings.word_embeddings.weight"},
    {ROLE_POSITIONS, "embeddings.position_embeddings.embedding.weight"},
    {ROLE_GRID_ROWS, "embeddings.position_embeddings.weights.0", STORED_ON_GRID},
    {ROLE_GRID_COLUMNS, "embeddings.position_embeddings.weights.1", STORED_ON_GRID},
    {ROLE_ATTENTION_NORM, LAYER "attention.layer_norm.*"},
    {ROLE_Q, LAYER "attention.self_attention.query_key.*", ONLY_IF_HASHED},
    {ROLE_Q, LAYER "attention.self_attention.query.*", ONLY_IF_UNHASHED},
    {ROLE_K, LAYER "attention.self_attention.key.*"},
    {ROLE_V, LAYER "attention.self_attention.value.*"},
    {ROLE_OUT, LAYER "attention.output.dense.*"},
    {ROLE_FFN_NORM, LAYER "feed_forward.layer_norm.*"},
    {ROLE_UP, LAYER "feed_forward.dense.dense.*"},
    {ROLE_DOWN, LAYER "feed_forward.output.dense.*"},
    {ROLE_FINAL_NORM, "encoder.layer_norm.*"},
    {0},
};

static const HeadRow HEADS[] = {
    {HEAD_SEQUENCE,
     "ForSequenceClassification",
     {{ROLE_HEAD_TRANSFORM, "classifier.dense.*"}, {ROLE_HEAD, "classifier.out_proj.*"}},
     .transform = ACTIVATION_TANH},
    {HEAD_SPAN, "ForQuestionAnswering", {{ROLE_HEAD, "qa_outputs.*"}}},
    /* transformers 5 loads this bias and never adds it. The checkpoints were trained with it. */
    {HEAD_VOCABULARY,
     "LMHead",
     {{ROLE_HEAD, "lm_head.decoder.*"}, {ROLE_HEAD, "lm_head.bias", ONLY_BIAS}},
     .may_lack_bias = true},
    {0},
};

static bool read_more(Draft *draft) {
    Arch *arch = &draft->arch;
    bool is_decoder = false;
    bool ok = family_read(draft, "is_decoder", KEY_BOOL, &is_decoder);
    arch->kind = is_decoder ? ARCH_DECODER : ARCH_ENCODER;
    arch->head.is_tied = false; /* whatever the config says: the head is twice as wide */
    size_t n_listed = json_array_size(json_object_get(draft->config, "attn_layers"));
    arch->n_layers[0] = n_listed ? n_listed : 6;
    return ok;
}

const Family FAMILY_REFORMER = {
    .model_type = "reformer",
    .prefixes = {"reformer."},
    .arch =
        {
            .vocab_size = 320,
            .d_model = 256,
            .residual = &RESIDUAL_REVERSIBLE,
            .norm = {NORM_LAYER, .eps = 1e-12, .is_final = true},
            .positions = {.n_positions = 4096, .grid = {{64, 64}, {64, 192}}},
            .ids = {.start = NO_ID, .eos = 2, .pad = 0},
        },
    .layer = {.d_ff = 512,
              .n_heads = 12,
              .d_head = 64,
              .activation = ACTIVATION_RELU,
              .has_ffn_bias = true,
              PRE_NORM},
    .keys = KEYS,
    .tensors = TENSORS,
    .heads = HEADS,
    .read_more = read_more,
    .vary_layers = reformer_read_layers,
};
