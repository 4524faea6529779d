/* Gives each parameter its name and its axes. */
#include "core/model/named_weights.h"

#include <math.h>
#include <stdio.h>

#include "core/model/adaptive.h"

/* A role's two names, and what lies along its module's outputs and inputs. */
typedef struct {
    const char *weight, *bias;
    AxisKind out, in;
    bool is_table; /* whose rows are looked up, and so stay rows */
} Naming;

static const Naming NAMINGS[N_ROLES] = {
    [ROLE_EMBEDDING] = {"embed", NULL, AXIS_IDS, AXIS_STREAM, .is_table = true},
    [ROLE_POSITIONS] = {"pos_embed", NULL, AXIS_OTHER, AXIS_STREAM, .is_table = true},
    [ROLE_GRID_ROWS] = {"pos_embed_rows", .is_table = true},
    [ROLE_GRID_COLUMNS] = {"pos_embed_columns", .is_table = true},
    [ROLE_TOKEN_TYPES] = {"type_embed", NULL, AXIS_OTHER, AXIS_STREAM, .is_table = true},
    [ROLE_RELATIVE_BIAS] = {"relative_bias", NULL, AXIS_OTHER, AXIS_HEADS, .is_table = true},
    [ROLE_EMBEDDING_NORM] = {"w_embed_norm", "b_embed_norm", AXIS_STREAM},
    [ROLE_PROJECT_IN] = {"w_project_in", "b_project_in", AXIS_STREAM, AXIS_OTHER},
    [ROLE_Q] = {"attn.w_q", "attn.b_q", AXIS_HEADS, AXIS_STREAM},
    [ROLE_K] = {"attn.w_k", "attn.b_k", AXIS_HEADS, AXIS_STREAM},
    [ROLE_V] = {"attn.w_v", "attn.b_v", AXIS_HEADS, AXIS_STREAM},
    [ROLE_OUT] = {"attn.w_o", "attn.b_o", AXIS_STREAM, AXIS_HEADS},
    [ROLE_ATTENTION_NORM] = {"attn.w_input_norm", "attn.b_input_norm", AXIS_STREAM},
    [ROLE_ATTENTION_OUTPUT_NORM] = {"attn.w_output_norm", "attn.b_output_norm", AXIS_STREAM},
    [ROLE_Q_NORM] = {"attn.w_q_norm", "attn.b_q_norm", AXIS_HEADS},
    [ROLE_K_NORM] = {"attn.w_k_norm", "attn.b_k_norm", AXIS_HEADS},
    [ROLE_DISTANCE] = {"attn.w_distance", NULL, AXIS_HEADS, AXIS_STREAM},
    [ROLE_CONTENT_BIAS] = {"attn.b_content", NULL, AXIS_HEADS},
    [ROLE_DISTANCE_BIAS] = {"attn.b_distance", NULL, AXIS_HEADS},
    [ROLE_CROSS_Q] = {"cross.w_q", "cross.b_q", AXIS_HEADS, AXIS_STREAM},
    [ROLE_CROSS_K] = {"cross.w_k", "cross.b_k", AXIS_HEADS, AXIS_STREAM},
    [ROLE_CROSS_V] = {"cross.w_v", "cross.b_v", AXIS_HEADS, AXIS_STREAM},
    [ROLE_CROSS_OUT] = {"cross.w_o", "cross.b_o", AXIS_STREAM, AXIS_HEADS},
    [ROLE_CROSS_NORM] = {"cross.w_input_norm", "cross.b_input_norm", AXIS_STREAM},
    [ROLE_GATE] = {"ffn.w_gate", "ffn.b_gate", AXIS_NEURONS, AXIS_STREAM},
    [ROLE_UP] = {"ffn.w_in", "ffn.b_in", AXIS_NEURONS, AXIS_STREAM},
    [ROLE_DOWN] = {"ffn.w_out", "ffn.b_out", AXIS_STREAM, AXIS_NEURONS},
    [ROLE_FFN_NORM] = {"ffn.w_input_norm", "ffn.b_input_norm", AXIS_STREAM},
    [ROLE_FFN_OUTPUT_NORM] = {"ffn.w_output_norm", "ffn.b_output_norm", AXIS_STREAM},
    [ROLE_FINAL_NORM] = {"w_final_norm", "b_final_norm", AXIS_STREAM},
    [ROLE_PROJECT_OUT] = {"w_project_out", NULL, AXIS_OTHER, AXIS_STREAM},
    [ROLE_HEAD_TRANSFORM] = {"w_head", "b_head", AXIS_OTHER, AXIS_STREAM},
    [ROLE_HEAD_NORM] = {"w_head_norm", "b_head_norm", AXIS_OTHER},
    [ROLE_HEAD] = {"unembed", "b_unembed", AXIS_IDS, AXIS_STREAM},
    [ROLE_CLUSTER_GATES] = {"w_clusters", "b_clusters", AXIS_OTHER, AXIS_STREAM},
};

/* One role serves a norm on a sublayer's input and one on its sum, but one name would mislead. */
static const Naming SUM_NORMS[N_ROLES] = {
    [ROLE_ATTENTION_NORM] = {"attn.w_sum_norm", "attn.b_sum_norm", AXIS_STREAM},
    [ROLE_CROSS_NORM] = {"cross.w_sum_norm", "cross.b_sum_norm", AXIS_STREAM},
    [ROLE_FFN_NORM] = {"ffn.w_sum_norm", "ffn.b_sum_norm", AXIS_STREAM},
};

static bool is_in_layer(Role role) {
    return role >= ROLE_Q && role <= ROLE_FFN_OUTPUT_NORM;
}

static const LayerSpec *spec_of(const Arch *arch, const Param *param) {
    return arch_layer(arch, param->stack, is_in_layer(param->role) ? param->layer : 0);
}

static Naming naming_of(const Arch *arch, const Param *param) {
    const LayerSpec *spec = spec_of(arch, param);
    Role role = param->role;
    unsigned norms = role == ROLE_FFN_NORM ? spec->ffn_norms : spec->attention_norms;
    Naming naming = SUM_NORMS[role].weight && norms & NORM_ON_SUM ? SUM_NORMS[role] : NAMINGS[role];
    if ((role == ROLE_Q_NORM || role == ROLE_K_NORM) && spec->qk_norm == QK_NORM_HEAD)
        naming.out = AXIS_OTHER; /* all heads share it */
    return naming;
}

static void set_name(NamedWeight *weight, const char *own) {
    char layer[32] = "";
    if (is_in_layer(weight->role))
        snprintf(layer, sizeof layer, "layers.%zu.", weight->layer);
    bool is_in_decoder = weight->stack == 1 && weight->role < ROLE_HEAD_TRANSFORM;
    snprintf(weight->name, sizeof weight->name, "%s%s%s", is_in_decoder ? "decoder." : "", layer,
             own);
}

static WeightAxis axis_of(AxisKind kind, size_t size, bool is_of_rows) {
    return (WeightAxis){kind, size, is_of_rows, .step = 1, .n_choices = size};
}

/* Appends an axis. One of H * d values becomes two, and the heads go in front of all others. */
static void add_axis(NamedWeight *weight, const LayerSpec *spec, WeightAxis axis) {
    if (axis.kind == AXIS_HEADS) {
        memmove(weight->axes + 1, weight->axes, weight->rank++ * sizeof axis);
        weight->axes[0] = (WeightAxis){AXIS_HEADS, axis.size / spec->d_head, axis.is_of_rows,
                                       .step = spec->d_head, .n_choices = spec->n_heads};
        axis = axis_of(AXIS_OTHER, spec->d_head, axis.is_of_rows);
    }
    weight->axes[weight->rank++] = axis;
}

/* Some tables have rows before position 0, which are left out so that row p is position p. */
static WeightAxis positions_axis(const Arch *arch, size_t n_rows) {
    WeightAxis axis = axis_of(AXIS_OTHER, arch_max_tokens(arch), true);
    axis.first = n_rows - axis.size;
    return axis;
}

static void set_axes(NamedWeight *weight, const Arch *arch, const Param *param, Naming naming) {
    const LayerSpec *spec = spec_of(arch, param);
    WeightAxis rows = axis_of(naming.out, param->n_rows, true);
    WeightAxis columns = axis_of(naming.in, param->n_cols, false);
    if (param->vector) {
        add_axis(weight, spec, axis_of(naming.out, param->n_rows, false));
    } else if (naming.is_table) {
        weight->axes[0] = param->role == ROLE_POSITIONS ? positions_axis(arch, rows.size) : rows;
        weight->axes[1] = columns;
        weight->rank = 2;
    } else {
        add_axis(weight, spec, columns);
        add_axis(weight, spec, rows);
    }
}

/* The constant by which the pass multiplies a table's rows, or a matrix's input. */
static float scale_of(const Arch *arch, const Param *param) {
    Role first_of_head = arch->head.transform == ACTIVATION_NONE ? ROLE_HEAD : ROLE_HEAD_TRANSFORM;
    if (param->role == ROLE_EMBEDDING && arch->scales_embeddings)
        return sqrtf((float)arch->d_model);
    if (param->role == first_of_head && !param->is_bias && arch->head.scales_input)
        return (float)(1 / sqrt((double)arch->d_model));
    return 1;
}

typedef struct {
    Run *run;
    const Arch *arch;
    NamedWeights all; /* with no items, they are only counted */
} Listing;

static void add(Listing *listing, const Param *param) {
    size_t index = listing->all.count++;
    if (!listing->all.items)
        return;
    const Arch *arch = listing->arch;
    Naming naming = naming_of(arch, param);
    NamedWeight *weight = &listing->all.items[index];
    *weight = (NamedWeight){
        .role = param->role,
        .stack = param->stack,
        .layer = param->layer,
        .scale = scale_of(arch, param),
        .matrix = param->matrix && param->matrix->data ? param->matrix : NULL,
        .vector = param->vector ? *param->vector : NULL,
    };
    set_name(weight, param->is_bias ? naming.bias : naming.weight);
    set_axes(weight, arch, param, naming);
}

/* Whether the parameter is a part of an adaptive vocabulary, which add_vocabulary lists whole. */
static bool is_of_cluster(const Arch *arch, const Param *param) {
    Role role = param->role;
    return role == ROLE_CLUSTER_UP || role == ROLE_CLUSTER_DOWN ||
           (role == ROLE_CLUSTER_GATES && !param->is_bias) ||
           (role == ROLE_EMBEDDING && arch->clusters.count) ||
           (role == ROLE_HEAD && adaptive_has_head(arch));
}

/* As if it were plain, with each cluster's vectors brought to the model's width. */
static void add_vocabulary(Listing *listing) {
    const Arch *arch = listing->arch;
    size_t n_ids = arch->vocab_size, n_gates = arch->clusters.count - 1, d = arch->d_model;
    add(listing, &(Param){ROLE_EMBEDDING, .n_rows = n_ids, .n_cols = d});
    if (!adaptive_has_head(arch))
        return;
    add(listing, &(Param){ROLE_HEAD, .n_rows = n_ids, .n_cols = d});
    add(listing, &(Param){ROLE_HEAD, .is_bias = true, .n_rows = n_ids, .vector = &(float *){NULL}});
    if (n_gates > 0)
        add(listing, &(Param){ROLE_CLUSTER_GATES, .n_rows = n_gates, .n_cols = d});
}

static bool list_param(void *context, const Param *param) {
    Listing *listing = context;
    if (!is_of_cluster(listing->arch, param))
        add(listing, param);
    if (param->role == ROLE_Q && spec_of(listing->arch, param)->attention == ATTENTION_LSH) {
        Param keys = *param; /* one projection makes both */
        keys.role = ROLE_K;
        add(listing, &keys);
    }
    return run_continue_at(listing->run, listing->all.count);
}

static NamedWeights list_into(Run *run, const Model *model, NamedWeight *items) {
    Listing listing = {run, &model->arch, {items}};
    if (model->arch.clusters.count)
        add_vocabulary(&listing);
    params_visit((Model *)model, list_param, &listing);
    return listing.all;
}

NamedWeights named_weights_list(Run *run, const Model *model) {
    NamedWeight *items = ARENA_NEW(&run->scratch, NamedWeight, list_into(run, model, NULL).count);
    return items ? list_into(run, model, items) : (NamedWeights){0};
}
