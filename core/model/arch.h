/* What a model is, in mechanisms and sizes. The forward pass never learns a family's name. */
#pragma once

#include "core/ops/clusters.h"
#include "core/ops/hashing.h"
#include "core/ops/norm.h"
#include "core/ops/position.h"
#include "core/ops/segments.h"

typedef enum { ARCH_ENCODER, ARCH_DECODER, ARCH_ENCODER_DECODER } ArchKind;
typedef enum { NORM_AFTER, NORM_BEFORE } NormPlace;

typedef enum {
    POSITIONS_SINUSOIDAL,
    POSITIONS_LEARNED,
    POSITIONS_NONE,
    POSITIONS_AXIAL,
    POSITIONS_RELATIVE, /* Transformer-XL's, which come with segments and a memory */
    POSITIONS_ROTARY,
} PositionKind;

/* Axial positions: a table for the rows of a grid and one for its columns, which share D. */
typedef struct {
    size_t lengths[2], widths[2];
} Grid;

typedef enum { ATTENTION_FULL, ATTENTION_LOCAL, ATTENTION_LSH } AttentionKind;
/* Only so many of the first layers can differ in their kind of attention: see `local_layers`. */
enum { ARCH_MIXED_LAYERS = 64 };

typedef enum {
    HEAD_NONE,
    HEAD_VOCABULARY, /* masked or next token */
    HEAD_SEQUENCE,   /* a class for each row */
    HEAD_TOKEN,      /* a class for each token */
    HEAD_SPAN,       /* start and end logits for each token */
} HeadKind;

/* The token that stands for the row in a HEAD_SEQUENCE. */
typedef enum { PICK_FIRST, PICK_LAST, PICK_LAST_EOS } Pick;

enum { NO_ID = -1 };

/* Far above any size of a real model, and so small that a product of two cannot overflow. */
enum { ARCH_LARGEST_SIZE = 1 << 24 };

typedef struct {
    ArchKind kind;
    size_t vocab_size;
    size_t target_vocab_size; /* 0: both stacks share one table */
    size_t n_token_types;     /* 0: no such table */
    bool types_are_tokens;    /* token types, if any are given, are looked up among the tokens */
    size_t d_model, d_ff;
    size_t n_heads, n_key_heads, d_head; /* the last two default to H and D / H */
    size_t n_layers[2];                  /* of the stack that reads the tokens, and of the second */

    Activation activation;
    bool is_gated; /* the feed-forward is down(activation(gate x) * up x) */
    bool has_attention_bias, has_ffn_bias;
    bool scales_scores;     /* by 1 / sqrt(d_head) */
    bool scales_embeddings; /* by sqrt(d_model) */
    bool is_reversible;     /* the residual is two streams: see reversible.h */

    /* Of a stack to itself. */
    struct {
        AttentionKind kind;
        uint64_t local_layers; /* bit n: layer n is local, whatever the kind */
        Chunking local, lsh;
        Hashing hashing;
    } attention;

    struct {
        NormKind kind;
        NormPlace place;
        double eps;
        bool on_embeddings, is_final;
    } norm;

    struct {
        PositionKind kind;
        size_t n_positions; /* that the model has room for; 0: any number */
        size_t offset;      /* rows of the learned table before position 0 */
        bool follow_pad_id; /* count from pad + 1, skipping pad tokens, which get pad itself */
        bool is_shared;     /* one learned table serves both stacks */
        Sinusoid sinusoid;
        Rotary rotary;
        Grid grid;
        Buckets buckets; /* a relative bias, beside any of the kinds */
        Segmenting segments;
        size_t max_distance;      /* longer ones count as this; 0: no limit */
        bool starts_with_zeros;   /* the first memory is full of zeros, not empty */
        bool has_biases_by_layer; /* else a checkpoint may store one pair for all */
    } positions;

    /* Adaptive embeddings and softmax. */
    struct {
        size_t count;                 /* 0: one plain table */
        size_t firsts[MOST_CLUSTERS]; /* each cluster's first id */
        size_t d_first, divisor;      /* the first one's width, and by how much each next shrinks */
        bool shares_projection[MOST_CLUSTERS]; /* between its embeddings and its softmax */
    } clusters;

    struct {
        HeadKind kind;
        size_t n_outputs;
        Activation transform; /* unless NONE, a D x D layer comes first */
        bool has_norm;        /* after the transform */
        bool has_bias;
        bool is_tied;        /* to the last stack's embeddings, unless it has weights of its own */
        bool scales_input;   /* by 1 / sqrt(d_model) */
        bool is_multi_label; /* classes are independent: a sigmoid each, not a softmax */
        bool is_regression;  /* the outputs are quantities, not classes */
        Pick pick;
    } head;

    struct {
        int32_t start, eos, pad; /* NO_ID if none. A decoder begins with `start`. */
    } ids;
    bool ignores_pad_labels; /* a label equal to the pad id is left out of the loss */
    bool targets_own_source; /* given no target, the decoder reads the source, shifted */
} Arch;

/* Fills in the sizes that follow from others, and checks that they all fit together. */
bool arch_resolve(Arch *arch, Error *error);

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

/* The width of a stack's output. */
static inline size_t arch_d_output(const Arch *arch) {
    return arch->is_reversible ? 2 * arch->d_model : arch->d_model;
}

static inline AttentionKind arch_attention(const Arch *arch, size_t layer) {
    bool is_local = layer < ARCH_MIXED_LAYERS && arch->attention.local_layers >> layer & 1;
    return is_local ? ATTENTION_LOCAL : arch->attention.kind;
}

/* Zeroed for full attention. */
Chunking arch_chunking(const Arch *arch, AttentionKind kind);

/* Whether a causal pass leaves earlier tokens' values as they were, so that they can be cached. */
bool arch_can_cache(const Arch *arch);

static inline bool arch_has_adaptive_head(const Arch *arch) {
    return arch->clusters.count > 0 && arch->head.kind == HEAD_VOCABULARY;
}

/* A cluster's ids, and the width of their vectors. */
Span arch_cluster(const Arch *arch, size_t cluster);
size_t arch_cluster_width(const Arch *arch, size_t cluster);

/* The most tokens in a row; SIZE_MAX if the model sets no limit. */
size_t arch_max_tokens(const Arch *arch);

/* What requests and replies call the values of each enumeration. Every list ends with NULL. */
extern const char *const ARCH_KIND_NAMES[];
extern const char *const ARCH_ATTENTION_NAMES[];
extern const char *const ARCH_NORM_PLACE_NAMES[];
extern const char *const ARCH_POSITION_NAMES[];
extern const char *const ARCH_ACTIVATION_NAMES[];

/* Those that a request may choose. A position's index is its PositionKind. */
extern const char *const ARCH_POSITION_CHOICES[];
extern const char *const ARCH_ACTIVATION_CHOICES[];

/* The activation at an index of ARCH_ACTIVATION_CHOICES. */
static inline Activation arch_chosen_activation(int choice) {
    return (Activation)(ACTIVATION_RELU + choice);
}
