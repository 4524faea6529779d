/*
 * An architecture with its weights. Immutable once built, so any number of requests share one. A
 * part that the architecture lacks stays zeroed, and tied matrices share their data.
 */
#pragma once

#include "core/model/arch.h"
#include "core/model/generation.h"
#include "core/ops/linear.h"
#include "core/text/tokenizer.h"

/* Those of a sublayer: see NORM_ON_INPUT. */
typedef struct {
    Norm input, output, sum;
} SublayerNorms;

typedef struct {
    Linear q;    /* D to H * d */
    Linear k, v; /* D to G * d */
    Linear out;  /* H * d to D */
    Norm q_norm, k_norm;
    SublayerNorms norms;
} AttentionWeights;

/* For relative positions. A query meets a key, and the key's distance, each with a bias added. */
typedef struct {
    Linear distance;
    float *content_bias, *distance_bias; /* (H * d) */
} RelativeWeights;

typedef struct {
    AttentionWeights self, cross; /* cross only in the second stack */
    Linear gate, up;              /* D to F */
    Linear down;                  /* F to D */
    SublayerNorms ffn_norms;
    RelativeWeights relative;
} Layer;

typedef struct {
    Matrix embedding, positions, token_types; /* (V, D), (positions, D) and (types, D) */
    Matrix grid[2];       /* (rows, width) and (columns, width) of axial positions */
    Matrix relative_bias; /* (buckets, H) */
    Norm embedding_norm, final_norm;
    Linear project_in, project_out; /* from d_embed to D, and back */
    Layer *layers;
} Stack;

typedef struct {
    Linear transform, out;
    Norm norm;
} Head;

/* Some tokens of an adaptive vocabulary, whose vectors have a width of their own. */
typedef struct {
    Matrix table;
    Linear up, down; /* from that width to the model's, and back */
    Linear out;
} Cluster;

typedef enum { POOL_MEAN, POOL_FIRST, POOL_MAX, POOL_MEAN_SQRT, POOL_WEIGHTED, POOL_LAST } PoolMode;

typedef enum { POOL_DENSE, POOL_LAYER_NORM, POOL_NORMALIZE } PoolStepKind;

/* One of the modules that follow the pooling. */
typedef struct {
    PoolStepKind kind;
    size_t width; /* of its result */
    Linear linear;
    Activation activation;
    bool has_residual; /* the input is added, through `shortcut` if the widths differ */
    Linear shortcut;
    Norm norm;
} PoolStep;

/* Text that goes before what is embedded, such as "query: ". */
typedef struct {
    const char *name;
    Text text;
} NamedPrompt;

/* From a text to its embedding, as in sentence-transformers. All zeros is the mean of its tokens.
 */
typedef struct {
    NamedPrompt *prompts;
    size_t n_prompts;
    const NamedPrompt *default_prompt; /* or NULL */
    bool skips_prompt;                 /* its tokens are read, but not pooled */
    PoolMode modes[POOL_LAST + 1];     /* whose vectors are joined end to end */
    size_t n_modes;
    PoolStep *steps;
    size_t n_steps;
    size_t n_kept; /* of the leading values at the end; 0: all */
} Pooling;

typedef struct {
    Arch arch;
    Stack stacks[2];
    Head head;
    Cluster clusters[MOST_CLUSTERS]; /* in place of the embeddings, and of a head for tokens */
    Linear cluster_gates;
    Pooling pooling;
    size_t n_parameters;
    bool is_quantized; /* set before loading: each Linear becomes int8, and tables stay as stored */

    /* The rest is known only of a model that was read from a folder. */
    const char *family;
    Tokenizer *tokenizer;        /* or NULL */
    Tokenizer *target_tokenizer; /* if the second stack has a vocabulary of its own, or NULL */
    struct Chat *chat;           /* its chat templates, or NULL */
    size_t max_text_tokens;      /* a limit for text below the architecture's, or 0 */
    const char **labels;         /* a classifier's head.n_outputs names */
    DType dtype;                 /* of the embeddings */
    GenerationSettings generation;
    char weights_hash[33];   /* in hex, of the values that were loaded or drawn */
    const char *warnings[8]; /* for the operator: what loading left out, or had to guess */
    size_t n_warnings;
    Arena memory; /* holds all of the above but the tokenizers and the chat */
} Model;

/* The width after the last step of pooling. */
static inline size_t model_pooled_width(const Model *model) {
    const Pooling *pooling = &model->pooling;
    if (pooling->n_steps)
        return pooling->steps[pooling->n_steps - 1].width;
    return arch_d_output(&model->arch) * (pooling->n_modes ? pooling->n_modes : 1);
}

/* The tokenizer whose ids a stack reads, and for the last stack writes; or NULL. */
static inline const Tokenizer *model_tokenizer_of(const Model *model, size_t stack) {
    return stack == 1 && model->target_tokenizer ? model->target_tokenizer : model->tokenizer;
}
