/* RoBERTa, XLM-RoBERTa and CamemBERT: BERT's body, with positions that count from the pad id. */
#include "core/families/family.h"

const HeadRow ROBERTA_HEADS[] = {
    {HEAD_SEQUENCE,
     "ForSequenceClassification",
     {{ROLE_HEAD_TRANSFORM, "classifier.dense.*"}, {ROLE_HEAD, "classifier.out_proj.*"}},
     .transform = ACTIVATION_TANH},
    {HEAD_TOKEN, "ForTokenClassification", {{ROLE_HEAD, "classifier.*"}}},
    {HEAD_SPAN, "ForQuestionAnswering", {{ROLE_HEAD, "qa_outputs.*"}}},
    {HEAD_VOCABULARY,
     "ForMaskedLM",
     {
         {ROLE_HEAD_TRANSFORM, "lm_head.dense.*"},
         {ROLE_HEAD_NORM, "lm_head.layer_norm.*"},
         {ROLE_HEAD, "lm_head.decoder.*"},
         {ROLE_HEAD, "lm_head.bias", ONLY_BIAS},
     },
     .transform = ACTIVATION_GELU,
     .has_norm = true},
    {0},
};

const Family FAMILY_ROBERTA = {
    .model_type = "roberta",
    .twin_types = {"xlm-roberta", "camembert"},
    .prefixes = {"roberta.", "camembert."},
    .arch =
        {
            BERT_ARCH,
            .n_layers = {12},
            .vocab_size = 50265,
            .n_token_types = 2,
            .positions = {POSITIONS_LEARNED, .n_positions = 512, .follow_pad_id = true},
            .ids = {.start = NO_ID, .eos = 2, .pad = 1},
        },
    .layer = BERT_LAYER,
    .keys = BERT_KEYS,
    .tensors = BERT_TENSORS,
    .heads = ROBERTA_HEADS,
};
