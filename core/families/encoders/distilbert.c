/* DistilBERT: BERT without token types, under other names. */
#include "core/families/family.h"

static const KeyRow KEYS[] = {
    {"dim", KEY_SIZE, IN_ARCH(d_model)},
    {"hidden_size", KEY_SIZE, IN_ARCH(d_model)},
    {"hidden_dim", KEY_SIZE, IN_LAYER(d_ff)},
    {"n_heads", KEY_SIZE, IN_LAYER(n_heads)},
    {"num_attention_heads", KEY_SIZE, IN_LAYER(n_heads)},
    {"activation", KEY_ACTIVATION, IN_LAYER(activation)},
    {"max_position_embeddings", KEY_SIZE, IN_ARCH(positions.n_positions)},
    {"n_layers", KEY_SIZE, IN_ARCH(n_layers[0])},
    {"num_hidden_layers", KEY_SIZE, IN_ARCH(n_layers[0])},
    /* `sinusoidal_pos_embds` needs no row: it only says how the stored table began. */
    {0},
};

static const TensorRow TENSORS[] = {
    {ROLE_EMBEDDING, "embeddings.word_embeddings.weight"},
    {ROLE_EMBEDDING, "vocab_projector.weight", ONLY_IF_TIED},
    {ROLE_POSITIONS, "embeddings.position_embeddings.weight"},
    {ROLE_EMBEDDING_NORM, "embeddings.LayerNorm.*"},
    {ROLE_Q, "transformer.layer.#.attention.q_lin.*"},
    {ROLE_K, "transformer.layer.#.attention.k_lin.*"},
    {ROLE_V, "transformer.layer.#.attention.v_lin.*"},
    {ROLE_OUT, "transformer.layer.#.attention.out_lin.*"},
    {ROLE_ATTENTION_NORM, "transformer.layer.#.sa_layer_norm.*"},
    {ROLE_UP, "transformer.layer.#.ffn.lin1.*"},
    {ROLE_DOWN, "transformer.layer.#.ffn.lin2.*"},
    {ROLE_FFN_NORM, "transformer.layer.#.output_layer_norm.*"},
    {0},
};

static const HeadRow HEADS[] = {
    {HEAD_SEQUENCE,
     "ForSequenceClassification",
     {{ROLE_HEAD_TRANSFORM, "pre_classifier.*"}, {ROLE_HEAD, "classifier.*"}},
     .transform = ACTIVATION_RELU},
    {HEAD_TOKEN, "ForTokenClassification", {{ROLE_HEAD, "classifier.*"}}},
    {HEAD_SPAN, "ForQuestionAnswering", {{ROLE_HEAD, "qa_outputs.*"}}},
    {HEAD_VOCABULARY,
     "ForMaskedLM",
     {
         {ROLE_HEAD_TRANSFORM, "vocab_transform.*"},
         {ROLE_HEAD_NORM, "vocab_layer_norm.*"},
         {ROLE_HEAD, "vocab_projector.*"},
     },
     .transform_follows_model = true,
     .has_norm = true},
    {0},
};

const Family FAMILY_DISTILBERT = {
    .model_type = "distilbert",
    .prefixes = {"distilbert."},
    .arch =
        {
            BERT_ARCH,
            .n_layers = {6},
            .vocab_size = 30522,
            .positions = {POSITIONS_LEARNED, .n_positions = 512},
            .ids = {.start = NO_ID, .eos = NO_ID, .pad = 0},
        },
    .layer = BERT_LAYER,
    .keys = KEYS,
    .tensors = TENSORS,
    .heads = HEADS,
};
