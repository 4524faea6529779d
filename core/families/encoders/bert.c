/* BERT: LayerNorm after each sublayer and on the embeddings, learned positions, token types. */
#include "core/families/family.h"

const KeyRow BERT_KEYS[] = {
    {"hidden_size", KEY_SIZE, IN_ARCH(d_model)},
    {"intermediate_size", KEY_SIZE, IN_LAYER(d_ff)},
    {"num_attention_heads", KEY_SIZE, IN_LAYER(n_heads)},
    {"num_hidden_layers", KEY_SIZE, IN_ARCH(n_layers[0])},
    {"hidden_act", KEY_ACTIVATION, IN_LAYER(activation)},
    {"layer_norm_eps", KEY_NUMBER, IN_ARCH(norm.eps)},
    {"max_position_embeddings", KEY_SIZE, IN_ARCH(positions.n_positions)},
    {"type_vocab_size", KEY_COUNT, IN_ARCH(n_token_types)},
    {"position_embedding_type", KEY_FIXED, .only = "\"absolute\""},
    {"is_decoder", KEY_FIXED, .only = "false"},
    {0},
};

const TensorRow BERT_TENSORS[] = {
    {ROLE_EMBEDDING, "embeddings.word_embeddings.weight"},
    {ROLE_EMBEDDING, "cls.predictions.decoder.weight", ONLY_IF_TIED},
    {ROLE_EMBEDDING, "lm_head.decoder.weight", ONLY_IF_TIED},
    {ROLE_EMBEDDING, "generator_lm_head.weight", ONLY_IF_TIED},
    {ROLE_POSITIONS, "embeddings.position_embeddings.weight"},
    {ROLE_TOKEN_TYPES, "embeddings.token_type_embeddings.weight"},
    {ROLE_EMBEDDING_NORM, "embeddings.LayerNorm.*"},
    {ROLE_PROJECT_IN, "embeddings_project.*"},
    {ROLE_Q, "encoder.layer.#.attention.self.query.*"},
    {ROLE_K, "encoder.layer.#.attention.self.key.*"},
    {ROLE_V, "encoder.layer.#.attention.self.value.*"},
    {ROLE_OUT, "encoder.layer.#.attention.output.dense.*"},
    {ROLE_ATTENTION_NORM, "encoder.layer.#.attention.output.LayerNorm.*"},
    {ROLE_UP, "encoder.layer.#.intermediate.dense.*"},
    {ROLE_DOWN, "encoder.layer.#.output.dense.*"},
    {ROLE_FFN_NORM, "encoder.layer.#.output.LayerNorm.*"},
    {0},
};

static const HeadRow HEADS[] = {
    {HEAD_SEQUENCE,
     "ForSequenceClassification",
     {{ROLE_HEAD_TRANSFORM, "pooler.dense.*"}, {ROLE_HEAD, "classifier.*"}},
     .transform = ACTIVATION_TANH},
    {HEAD_TOKEN, "ForTokenClassification", {{ROLE_HEAD, "classifier.*"}}},
    {HEAD_SPAN, "ForQuestionAnswering", {{ROLE_HEAD, "qa_outputs.*"}}},
    {HEAD_VOCABULARY,
     "ForMaskedLM",
     {
         {ROLE_HEAD_TRANSFORM, "cls.predictions.transform.dense.*"},
         {ROLE_HEAD_NORM, "cls.predictions.transform.LayerNorm.*"},
         {ROLE_HEAD, "cls.predictions.decoder.*"},
         {ROLE_HEAD, "cls.predictions.bias", ONLY_BIAS},
     },
     .transform_follows_model = true,
     .has_norm = true},
    {0},
};

const Family FAMILY_BERT = {
    .model_type = "bert",
    .prefixes = {"bert."},
    .arch =
        {
            BERT_ARCH,
            .n_layers = {12},
            .vocab_size = 30522,
            .n_token_types = 2,
            .positions = {POSITIONS_LEARNED, .n_positions = 512},
            .ids = {.start = NO_ID, .eos = NO_ID, .pad = 0},
        },
    .layer = BERT_LAYER,
    .keys = BERT_KEYS,
    .tensors = BERT_TENSORS,
    .heads = HEADS,
};
