/* ELECTRA: BERT whose embeddings may have another width, trained to spot replaced tokens. */
#include "core/families/family.h"

static const HeadRow HEADS[] = {
    {HEAD_SEQUENCE,
     "ForSequenceClassification",
     {{ROLE_HEAD_TRANSFORM, "classifier.dense.*"}, {ROLE_HEAD, "classifier.out_proj.*"}},
     .transform = ACTIVATION_GELU},
    {HEAD_TOKEN, "ForTokenClassification", {{ROLE_HEAD, "classifier.*"}}},
    {HEAD_SPAN, "ForQuestionAnswering", {{ROLE_HEAD, "qa_outputs.*"}}},
    {HEAD_TOKEN,
     "ForPreTraining",
     {{ROLE_HEAD_TRANSFORM, "discriminator_predictions.dense.*"},
      {ROLE_HEAD, "discriminator_predictions.dense_prediction.*"}},
     .transform_follows_model = true,
     .is_binary = true},
    {HEAD_VOCABULARY,
     "ForMaskedLM",
     {{ROLE_HEAD_TRANSFORM, "generator_predictions.dense.*"},
      {ROLE_HEAD_NORM, "generator_predictions.LayerNorm.*"},
      {ROLE_HEAD, "generator_lm_head.*"}},
     .transform = ACTIVATION_GELU,
     .has_norm = true},
    {0},
};

static bool read_more(Draft *draft) {
    return family_read(draft, "embedding_size", KEY_SIZE, &draft->arch.d_embed);
}

const Family FAMILY_ELECTRA = {
    .model_type = "electra",
    .prefixes = {"electra."},
    .arch = {.kind = ARCH_ENCODER,
             .vocab_size = 30522,
             .n_token_types = 2,
             .d_model = 256,
             .d_embed = 128,
             .projection = PROJECT_SUM,
             .n_layers = {12},
             .norm = {NORM_LAYER, .eps = 1e-12, .on_embeddings = true},
             .positions = {POSITIONS_LEARNED, .n_positions = 512},
             .head.is_tied = true,
             .ids = {.start = NO_ID, .eos = NO_ID, .pad = 0}},
    .layer = {POST_NORM, ALL_BIASES, .n_heads = 4, .d_ff = 1024, .activation = ACTIVATION_GELU},
    .keys = BERT_KEYS,
    .tensors = BERT_TENSORS,
    .heads = HEADS,
    .read_more = read_more,
};
