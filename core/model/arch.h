/*
 * What a model is, in mechanisms and sizes. A family of checkpoints fills this in from its
 * config.json, and the forward pass reads nothing else: it never learns a family's name.
 */
#pragma once

#include <assert.h>

#include "core/ops/clusters.h"
#include "core/ops/norm.h"
#include "core/ops/position.h"
#include "core/ops/rotary.h"

typedef enum { ARCH_ENCODER, ARCH_DECODER, ARCH_ENCODER_DECODER } ArchKind;

/* Where a sublayer has norms: on what it reads, on what it adds to the stream, and on that sum. */
enum { NORM_ON_INPUT = 1, NORM_ON_OUTPUT = 2, NORM_ON_SUM = 4 };

/* Queries and keys may be normalised: each head by itself, or all heads together. */
typedef enum { QK_NORM_NONE, QK_NORM_HEAD, QK_NORM_ALL } QkNorm;

/* A model may have a second rotary table, for its layers with a window. */
typedef enum { ROTARY_NONE, ROTARY_GLOBAL, ROTARY_LOCAL, N_ROTARIES } RotaryChoice;

/* Of a stack to itself. All but the first need a Variant. */
typedef enum { ATTENTION_FULL, ATTENTION_LOCAL, ATTENTION_LSH } AttentionKind;

/* One layer. Those of a stack may differ in all but their heads' number and width. */
typedef struct {
    size_t n_heads, n_key_heads, d_head; /* the last two default to H and D / H */
    AttentionKind attention;
    size_t n_hashes;      /* of LSH */
    double scale;         /* of q . k; defaults to 1 / sqrt(d_head) */
    double soft_cap;      /* on that; 0: none */
    bool has_huge_scores; /* see Attention */
    size_t window;        /* a query sees the keys less than this far away; 0: all */
    RotaryChoice rotary;
    QkNorm qk_norm;
    bool has_qkv_bias, has_out_bias;
    unsigned attention_norms; /* NORM_ON_*, of self- and of cross-attention */

    size_t d_ff;
    Activation activation;
    bool is_gated; /* the feed-forward is down(activation(gate x) * up x) */
    bool has_ffn_bias;
    unsigned ffn_norms;
    bool is_parallel; /* it reads what attention reads, not what that leaves */
} LayerSpec;

typedef enum {
    POSITIONS_SINUSOIDAL,
    POSITIONS_LEARNED,
    POSITIONS_NONE,
    POSITIONS_AXIAL,
    POSITIONS_RELATIVE, /* needs a Variant */
    POSITIONS_ROTARY,
} PositionKind;

/* Axial positions: a table for the rows of a grid and one for its columns, which share D. */
typedef struct {
    size_t lengths[2], widths[2];
} Grid;

/* An adaptive vocabulary: see adaptive.h. */
typedef struct {
    size_t count;                 /* 0: one plain table */
    size_t firsts[MOST_CLUSTERS]; /* each cluster's first id */
    size_t d_first, divisor;      /* the first one's width, and by how much each next shrinks */
    bool shares_projection[MOST_CLUSTERS]; /* between its embeddings and its softmax */
} Clusters;

typedef enum {
    HEAD_NONE,
    HEAD_VOCABULARY, /* masked or next token */
    HEAD_SEQUENCE,   /* a class for each row */
    HEAD_TOKEN,      /* a class for each token */
    HEAD_SPAN,       /* start and end logits for each token */
} HeadKind;

/* What stands for the row in a HEAD_SEQUENCE: one token, or the mean of all. */
typedef enum { PICK_FIRST, PICK_LAST, PICK_LAST_EOS, PICK_MEAN } Pick;

/* Where embeddings narrower or wider than the stream are brought to its width. */
typedef enum {
    PROJECT_NOTHING,
    PROJECT_TOKENS, /* before positions are added; and the output is brought back */
    PROJECT_SUM,    /* after those are added, and after the norm */
} Projection;

enum { NO_ID = -1 };

/* Far above any size of a real model, and so small that a product of two cannot overflow. */
enum { ARCH_LARGEST_SIZE = 1 << 24 };

/* The two ways to depart from the usual block: see pass.h. */
typedef struct Variant Variant;
typedef struct Residual Residual;

/* A stack is an encoder or a decoder. Stack 0 reads the tokens, and a second one the target. */
typedef struct {
    ArchKind kind;
    size_t vocab_size;
    size_t target_vocab_size; /* 0: both stacks share one table */
    Clusters clusters;
    size_t n_token_types;  /* 0: no such table */
    bool types_are_tokens; /* token types, if any are given, are looked up among the tokens */
    size_t d_model;
    size_t d_embed; /* of a token's vector; defaults to d_model */
    Projection projection;
    bool scales_embeddings; /* by sqrt(d_model) */

    size_t n_layers[2];       /* of each stack */
    LayerSpec *layers;        /* the first stack's, then the second's */
    const Variant *variant;   /* of self-attention, or NULL */
    const Residual *residual; /* NULL: one stream */

    struct {
        NormKind kind;
        double eps;
        bool on_embeddings, is_final;
        bool lacks_bias;      /* even a LayerNorm */
        bool is_zero_centred; /* a checkpoint stores each weight less 1 */
    } norm;

    struct {
        PositionKind kind;
        size_t n_positions; /* that the model has room for; 0: any number */
        size_t offset;      /* rows of the learned table before position 0 */
        bool follow_pad_id; /* count from pad + 1, skipping pad tokens, which get pad itself */
        bool skip_padding;  /* that lies between a row's tokens */
        bool is_shared;     /* stacks may share a learned table, and layers their relative biases */
        Sinusoid sinusoid;
        bool is_stored; /* the checkpoint holds the sinusoids as a table */
        Rotary rotaries[N_ROTARIES];
        Grid grid;
        Buckets buckets; /* T5's bias by distance, beside any of the kinds */
    } positions;

    struct {
        HeadKind kind;
        size_t n_outputs;
        Activation transform; /* unless NONE, a layer with this activation comes first */
        bool transform_lacks_bias;
        bool has_norm; /* after the transform */
        bool has_bias;
        bool is_tied;        /* to the last stack's embeddings, unless it has weights of its own */
        bool scales_input;   /* by 1 / sqrt(d_model) */
        bool is_multi_label; /* classes are independent: a sigmoid each, not a softmax */
        bool is_regression;  /* the outputs are quantities, not classes */
        double soft_cap;     /* on the logits of a vocabulary; 0: none */
        Pick pick;
    } head;

    struct {
        int32_t start, eos, pad; /* NO_ID if none. A decoder begins with `start`. */
    } ids;
    bool ignores_pad_labels; /* a label equal to the pad id is left out of the loss */
    bool targets_own_source; /* given no target, the decoder reads the source, shifted */
} Arch;

/* Makes all the layers, in `arena`, like this one. The caller may then change some. */
bool arch_create_layers(Arch *arch, LayerSpec like, Arena *arena);

/* Fills in the sizes that follow from others, and checks that they all fit together. */
bool arch_resolve(Arch *arch, Error *error);

static inline LayerSpec *arch_layer(const Arch *arch, size_t stack, size_t layer) {
    assert(layer < arch->n_layers[stack]);
    return &arch->layers[stack * arch->n_layers[0] + layer];
}

static inline size_t arch_n_heads(const Arch *arch, size_t stack) {
    return arch_layer(arch, stack, 0)->n_heads;
}

static inline size_t arch_n_stacks(const Arch *arch) {
    return arch->kind == ARCH_ENCODER_DECODER ? 2 : 1;
}

static inline size_t arch_last_stack(const Arch *arch) {
    return arch_n_stacks(arch) - 1;
}

/* Whether the stack is causal unless told otherwise. */
static inline bool arch_is_decoder(const Arch *arch, size_t stack) {
    return stack == 1 || arch->kind == ARCH_DECODER;
}

static inline size_t arch_vocab_size(const Arch *arch, size_t stack) {
    return stack == 1 && arch->target_vocab_size ? arch->target_vocab_size : arch->vocab_size;
}

/* The widths of what positions add, of all residual streams together, and of a stack's output. */
size_t arch_d_positions(const Arch *arch);
size_t arch_d_streams(const Arch *arch);
size_t arch_d_output(const Arch *arch);

/* Whether some layer has attention of this kind. */
bool arch_has_attention(const Arch *arch, AttentionKind kind);

/* The most tokens in a row; SIZE_MAX if the model sets no limit. */
size_t arch_max_tokens(const Arch *arch);

/* The two usual places for a layer's norms. */
typedef enum { NORM_AFTER, NORM_BEFORE } NormPlace;

static inline NormPlace arch_norm_place(const Arch *arch) {
    return arch->layers[0].ffn_norms & NORM_ON_INPUT ? NORM_BEFORE : NORM_AFTER;
}

/* What requests and replies call the values of each enumeration. Every list ends with NULL. */
extern const char *const ARCH_KIND_NAMES[];
extern const char *const ARCH_ATTENTION_NAMES[];
extern const char *const ARCH_NORM_PLACE_NAMES[]; /* by NormPlace */
extern const char *const ARCH_POSITION_NAMES[];
extern const char *const ARCH_ACTIVATION_NAMES[];

/* Those that a request may choose. A position's index is its PositionKind. */
extern const char *const ARCH_POSITION_CHOICES[];
extern const char *const ARCH_ACTIVATION_CHOICES[];

/* The activation at each index of ARCH_ACTIVATION_CHOICES. */
extern const Activation ARCH_CHOSEN_ACTIVATIONS[];
