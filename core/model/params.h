/*
 * The one enumeration of a model's parameters, for counting, seeding, loading, saving and Adam.
 * Each is known by its role and layer, so a family's table need only say where a role is stored.
 */
#pragma once

#include "core/model/model.h"

/* A module of the model. Each has a weight, and some have a bias. */
typedef enum {
    ROLE_END, /* ends a table */
    ROLE_EMBEDDING,
    ROLE_POSITIONS,
    ROLE_GRID_ROWS,
    ROLE_GRID_COLUMNS,
    ROLE_TOKEN_TYPES,
    ROLE_RELATIVE_BIAS,
    ROLE_EMBEDDING_NORM,
    ROLE_PROJECT_IN,
    ROLE_Q, /* from here to ROLE_FFN_OUTPUT_NORM, each layer has its own */
    ROLE_K,
    ROLE_V,
    ROLE_OUT,
    ROLE_ATTENTION_NORM, /* on the input or on the sum, as for each sublayer */
    ROLE_ATTENTION_OUTPUT_NORM,
    ROLE_Q_NORM,
    ROLE_K_NORM,
    ROLE_DISTANCE,
    ROLE_CONTENT_BIAS,
    ROLE_DISTANCE_BIAS,
    ROLE_CROSS_Q,
    ROLE_CROSS_K,
    ROLE_CROSS_V,
    ROLE_CROSS_OUT,
    ROLE_CROSS_NORM,
    ROLE_GATE,
    ROLE_UP,
    ROLE_DOWN,
    ROLE_FFN_NORM,
    ROLE_FFN_OUTPUT_NORM,
    ROLE_FINAL_NORM,
    ROLE_PROJECT_OUT,
    ROLE_HEAD_TRANSFORM, /* from here on, the model has one whatever its stacks */
    ROLE_HEAD_NORM,
    ROLE_HEAD,
    ROLE_CLUSTER_UP,
    ROLE_CLUSTER_DOWN,
    ROLE_CLUSTER_GATES,
    N_ROLES,
} Role;

/* How PyTorch's module of that kind starts. */
typedef enum { INIT_NORMAL, INIT_UNIFORM, INIT_ONES, INIT_ZEROS } Init;

typedef struct {
    Role role;
    bool is_bias;
    size_t stack, layer;   /* outside the layers, `layer` may number a cluster */
    size_t n_rows, n_cols; /* a vector has n_rows values, and n_cols is 1 */
    Init init;
    size_t fan_in;  /* INIT_UNIFORM's bound is 1 / sqrt(fan_in) */
    Matrix *matrix; /* where it goes: one of these two */
    float **vector;
    const Matrix *twin;              /* an earlier matrix that it is tied to, or NULL */
    bool is_shared;                  /* a checkpoint may hold it under the name of another */
    size_t first_row, n_stored_rows; /* where it is some rows of a longer tensor; else 0 */
} Param;

typedef bool ParamVisitor(void *context, const Param *param);

/*
 * Visits each parameter, in the order in which PyTorch would draw them, until the visitor returns
 * false. The first visit also gives each Norm its kind and eps; later ones write nothing. With no
 * layers allocated yet, every layer's parameters point into one stand-in.
 */
bool params_visit(Model *model, ParamVisitor *visitor, void *context);

/* How many values the architecture has, tied ones counted once; SIZE_MAX on overflow. */
size_t params_count(const Arch *arch);
