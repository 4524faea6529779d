/* An architecture with its weights. Immutable once built, so any number of requests share one. */
#pragma once

#include "core/model/arch.h"
#include "core/model/generation.h"
#include "core/ops/linear.h"
#include "core/text/tokenizer.h"

typedef struct {
    Linear q, k, v, out;
    Norm norm;
} AttentionWeights;

/* For relative positions. A query meets a key, and the key's distance, each with a bias added. */
typedef struct {
    Linear distance;
    float *content_bias, *distance_bias; /* (H * d) */
} RelativeWeights;

typedef struct {
    AttentionWeights self, cross; /* cross only in the second stack */
    Linear gate, up, down;        /* gate only if the architecture is gated */
    Norm ffn_norm;
    RelativeWeights relative;
} Layer;

/* A part that the architecture lacks stays zeroed. Tied matrices share their data. */
typedef struct {
    Matrix embedding, positions, token_types, relative_bias;
    Matrix grid[2];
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
