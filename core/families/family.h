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
    KEY_NOT,        /* bool, which gets the opposite */
    KEY_ID,         /* int32_t: null is NO_ID, and of a list the first counts */
    KEY_ACTIVATION, /* Activation, by transformers' name */
    KEY_ANY,        /* const json_t *, for the caller to check */
    KEY_FIXED,      /* a setting that we implement only at the JSON value `only` */
} KeyType;

/* A key that is absent leaves the family's default, which is transformers' too. Later rows win. */
typedef struct {
    const char *key;
    KeyType type;
    size_t offset; /* in a Draft, or in the struct that family_read_keys is given */
    const char *only;
    bool is_nullable; /* for a size or a number, null means 0 and not the default */
} KeyRow;

/* Which layers have a window, unless the config lists them. */
typedef struct {
    size_t length;        /* 0: none has */
    size_t first;         /* the layers before this one have none */
    size_t period, shift; /* nor has layer i, if there is a period and it divides i + shift */
} Windows;

/* An architecture while its config.json is being read. */
typedef struct {
    Arch arch;
    LayerSpec layer; /* what each layer starts as */
    Windows windows;
    double rotary_share; /* of a head; 0 in a family that always turns all of it */

    const json_t *config;
    Arena *arena; /* the model's */
    Error *error;
} Draft;

#define IN_ARCH(member) offsetof(Draft, arch.member)
#define IN_LAYER(member) offsetof(Draft, layer.member)
#define IN_WINDOWS(member) offsetof(Draft, windows.member)
#define IN_ROTARY(which, member) IN_ARCH(positions.rotaries[ROTARY_##which].member)

/* One of the heads that a family's checkpoints come with. */
typedef struct {
    HeadKind kind;
    const char *class_suffix; /* of the name in `architectures`, where tensors alone cannot tell */
    TensorRow tensors[6];
    Activation transform;
    bool transform_follows_model; /* it is the config's own for the head, or the feed-forward's */
    bool has_norm;
    bool may_lack_bias;
    bool is_binary; /* its one output goes through a sigmoid */
    Pick pick;
} HeadRow;

typedef struct {
    const char *model_type;
    const char *twin_types[2];   /* other names for the very same network */
    const char *section;         /* the object in config.json that describes it; NULL: the whole */
    const char *prefixes[3];     /* of the body's tensors, in checkpoints that have a head */
    const char *unused_parts[2]; /* in the names of tensors of networks that are stored beside it */

    /* What a Draft starts from. */
    Arch arch;
    LayerSpec layer;
    Windows windows;
    double rotary_share;

    const KeyRow *keys;
    const TensorRow *tensors;
    const HeadRow *heads; /* ends with HEAD_NONE */
    /* For settings that one row cannot express, before the layers are made. May be NULL. */
    bool (*read_more)(Draft *draft);
    /* Makes layers differ from each other, once they are made. May be NULL. */
    bool (*vary_layers)(Draft *draft);
} Family;

/* What more than one family uses. */
#define NORMS(places) .attention_norms = (places), .ffn_norms = (places)
#define PRE_NORM NORMS(NORM_ON_INPUT)
#define POST_NORM NORMS(NORM_ON_SUM)
#define ALL_BIASES .has_qkv_bias = true, .has_out_bias = true, .has_ffn_bias = true
#define BERT_ARCH                                               \
    .kind = ARCH_ENCODER, .d_model = 768, .head.is_tied = true, \
    .norm = {NORM_LAYER, .eps = 1e-12, .on_embeddings = true}
#define BERT_LAYER \
    { POST_NORM, ALL_BIASES, .n_heads = 12, .d_ff = 3072, .activation = ACTIVATION_GELU }
extern const KeyRow BERT_KEYS[];
extern const TensorRow BERT_TENSORS[];
extern const HeadRow ROBERTA_HEADS[], DECODER_HEADS[];

/* Finds the family of a config.json, and reads its architecture, less the head. */
const Family *family_read_config(const json_t *config, Arch *arch, Arena *arena, Error *error);

/* Reads the keys of one table from an object, into the struct that their offsets are of. */
bool family_read_keys(const json_t *object, const KeyRow *keys, void *into, Error *error);

/* Reads one key of the draft's config. If it is absent, *into stays as it is. */
bool family_read(const Draft *draft, const char *key, KeyType type, void *into);

/* For `read_more`: one rotary table, or one for each type of layer. */
bool family_read_rotary(Draft *draft);
bool family_read_two_rotaries(Draft *draft, bool scales_both);

/* For `vary_layers`: gives layers the window, and with it any local rotary table. */
bool family_read_windows(Draft *draft);

/* The same from a list under `key`, which has the word `full` or `sliding` for each layer. */
bool family_read_window_list(const Draft *draft, const char *key, const json_t *types,
                             const char *full, const char *sliding);

/* Says that a setting is not implemented, and yields false. `supported` completes "only ...". */
bool family_refuse(const char *key, const json_t *value, const char *supported, Error *error);
