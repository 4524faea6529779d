/*
 * An architecture with its weights. Immutable once built, so any number of requests share one. A
 * part that the architecture lacks stays zeroed, and tied matrices share their data.
 */
#pragma once

#include "core/model/arch.h"
#include "core/model/generation.h"
#include "core/ops/linear.h"
#include "core/text/tokenizer.h"

typedef struct {
    Linear q;    /* D to H * d */
    Linear k, v; /* D to G * d */
    Linear out;  /* H * d to D */
    Norm norm;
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
    Norm ffn_norm;
    RelativeWeights relative;
} Layer;

typedef struct {
    Matrix embedding, positions, token_types; /* (V, D), (positions, D) and (types, D) */
    Matrix grid[2];       /* (rows, width) and (columns, width) of axial positions */
    Matrix relative_bias; /* (buckets, H) */
    Norm embedding_norm, final_norm;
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

typedef struct {
    PoolMode mode;
    bool normalizes;
} Pooling;

typedef struct {
    Arch arch;
    Stack stacks[2];
    Head head;
    Cluster clusters[MOST_CLUSTERS]; /* in place of the embeddings, and of a head for tokens */
    Linear cluster_gates;
    Pooling pooling;
    size_t n_parameters;

    /* The rest is known only of a model that was read from a folder. */
    const char *family;
    Tokenizer *tokenizer;        /* or NULL */
    Tokenizer *target_tokenizer; /* if the second stack has a vocabulary of its own, or NULL */
    size_t max_text_tokens;      /* a limit for text below the architecture's, or 0 */
    const char **labels;         /* a classifier's head.n_outputs names */
    DType dtype;                 /* of the embeddings */
    GenerationSettings generation;
    char weights_hash[33]; /* in hex, of the values that were loaded or drawn */
    Arena memory;          /* holds all of the above but the tokenizers */
} Model;

/* The tokenizer whose ids a stack reads, and for the last stack writes; or NULL. */
static inline const Tokenizer *model_tokenizer_of(const Model *model, size_t stack) {
    return stack == 1 && model->target_tokenizer ? model->target_tokenizer : model->tokenizer;
}
