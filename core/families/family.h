/*
 * A family of checkpoints is data: its defaults, rows that say what each key of config.json means,
 * and rows that say under which name each parameter is stored. A setting that changes the numbers
 * is either followed or refused by name. To add a family, write such a file and list it in
 * family.c.
 */
#pragma once

#include <jansson.h>
#include <stddef.h>

#include "core/model/weights.h"

typedef enum {
    KEY_END,
    KEY_SIZE,       /* size_t, at least 1 */
    KEY_COUNT,      /* size_t, which may be 0 */
    KEY_NUMBER,     /* double, positive */
    KEY_BOOL,       /* bool */
    KEY_ID,         /* int32_t: null is NO_ID, and of a list the first counts */
    KEY_ACTIVATION, /* Activation, by transformers' name */
    KEY_FIXED,      /* a setting that we implement only at the JSON value `only` */
} KeyType;

/* A key that is absent leaves the family's default, which is transformers' too. */
typedef struct {
    const char *key;
    KeyType type;
    size_t offset; /* in a Draft, or in the struct that family_read_keys is given */
    const char *only;
} KeyRow;

/* An architecture while its config.json is being read. */
typedef struct {
    Arch arch;
    LayerSpec layer; /* what each layer starts as */

    const json_t *config;
    Arena *arena; /* the model's */
    Error *error;
} Draft;

#define IN_ARCH(member) offsetof(Draft, arch.member)
#define IN_LAYER(member) offsetof(Draft, layer.member)

/* One of the heads that a family's checkpoints come with. */
typedef struct {
    HeadKind kind;
    const char *class_suffix; /* of the name in `architectures`, where tensors alone cannot tell */
    TensorRow tensors[6];
    Activation transform;
    bool transform_follows_model; /* it is the feed-forward's activation */
    bool has_norm;
    bool may_lack_bias;
    Pick pick;
} HeadRow;

typedef struct {
    const char *model_type;
    const char *twin_type;   /* another name for the very same network, or NULL */
    const char *prefixes[2]; /* of the body's tensors, in checkpoints that have a head */
    Arch arch;               /* the defaults of the whole, and of each layer */
    LayerSpec layer;
    const KeyRow *keys;
    const TensorRow *tensors;
    const HeadRow *heads; /* ends with HEAD_NONE */
    /* For settings that one row cannot express, before the layers are made. May be NULL. */
    bool (*read_more)(Draft *draft);
    /* Makes layers differ from each other, once they are made. May be NULL. */
    bool (*vary_layers)(Draft *draft);
} Family;

extern const Family FAMILY_BERT, FAMILY_DISTILBERT, FAMILY_ROBERTA, FAMILY_MPNET, FAMILY_GPT2,
    FAMILY_LLAMA, FAMILY_T5, FAMILY_BART, FAMILY_MARIAN, FAMILY_TRANSFO_XL, FAMILY_REFORMER;

/* What more than one family uses. */
#define BERT_ARCH                                               \
    .kind = ARCH_ENCODER, .d_model = 768, .head.is_tied = true, \
    .norm = {NORM_LAYER, .eps = 1e-12, .on_embeddings = true}
#define BERT_LAYER                                                                      \
    {                                                                                   \
        .n_heads = 12, .d_ff = 3072, .activation = ACTIVATION_GELU, .norm = NORM_AFTER, \
        .has_attention_bias = true, .has_ffn_bias = true                                \
    }
extern const KeyRow BERT_KEYS[];
extern const TensorRow BERT_TENSORS[];
extern const HeadRow ROBERTA_HEADS[], DECODER_HEADS[];

/* Finds the family of a config.json, and reads its architecture, less the head. */
const Family *family_read_config(const json_t *config, Arch *arch, Arena *arena, Error *error);

/* Reads the keys of one table from an object, into the struct that their offsets are of. */
bool family_read_keys(const json_t *object, const KeyRow *keys, void *into, Error *error);

/* Reads one key of the draft's config. If it is absent, *into stays as it is. */
bool family_read(const Draft *draft, const char *key, KeyType type, void *into);

/* Says that a setting is not implemented, and yields false. `supported` completes "only ...". */
bool family_refuse(const char *key, const json_t *value, const char *supported, Error *error);
