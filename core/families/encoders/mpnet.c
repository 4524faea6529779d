/* MPNet: RoBERTa without token types, plus one relative bias that all layers share. */
#include "core/families/family.h"

static const TensorRow TENSORS[] = {
    {ROLE_EMBEDDING, "embeddings.word_embeddings.weight"},
    {ROLE_EMBEDDING, "lm_head.decoder.weight", ONLY_IF_TIED},
    {ROLE_POSITIONS, "embeddings.position_embeddings.weight"},
    {ROLE_RELATIVE_BIAS, "encoder.relative_attention_bias.weight"},
    {ROLE_EMBEDDING_NORM, "embeddings.LayerNorm.*"},
    {ROLE_Q, "encoder.layer.#.attention.attn.q.*"},
    {ROLE_K, "encoder.layer.#.attention.attn.k.*"},
    {ROLE_V, "encoder.layer.#.attention.attn.v.*"},
    {ROLE_OUT, "encoder.layer.#.attention.attn.o.*"},
    {ROLE_ATTENTION_NORM, "encoder.layer.#.attention.LayerNorm.*"},
    {ROLE_UP, "encoder.layer.#.intermediate.dense.*"},
    {ROLE_DOWN, "encoder.layer.#.output.dense.*"},
    {ROLE_FFN_NORM, "encoder.layer.#.output.LayerNorm.*"},
    {0},
};

/* transformers' MPNet has these built in, whatever the config says. */
static const KeyRow FIXED_KEYS[] = {
    {"relative_attention_num_buckets", KEY_FIXED, .only = "32"},
    {"pad_token_id", KEY_FIXED, .only = "1"},
    {0},
};

static bool read_more(Draft *draft) {
    draft->arch.n_token_types = 0;
    return family_read_keys(draft->config, FIXED_KEYS, draft, draft->error);
}

const Family FAMILY_MPNET = {
    .model_type = "mpnet",
    .prefixes = {"mpnet."},
    .arch =
        {
            BERT_ARCH,
            .n_layers = {12},
            .vocab_size = 30527,
            .positions = {POSITIONS_LEARNED, .n_positions = 512, .follow_pad_id = true,
                          .buckets = {32, 128}},
            .ids = {.start = NO_ID, .eos = 2, .pad = 1},
        },
    .layer = BERT_LAYER,
    .keys = BERT_KEYS,
    .tensors = TENSORS,
    .heads = ROBERTA_HEADS,
    .read_more = read_more,
};
