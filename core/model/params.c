#include "core/model/params.h"

#include "core/base/size.h"
#include "core/model/adaptive.h"

typedef struct {
    const Arch *arch;
    ParamVisitor *visitor;
    void *context;
    size_t stack, layer;
    bool ok;
} Walk;

static void visit(Walk *walk, Param param) {
    param.stack = walk->stack;
    param.layer = walk->layer;
    walk->ok = walk->ok && walk->visitor(walk->context, &param);
}

static void table(Walk *walk, Role role, Matrix *matrix, size_t n_rows, size_t n_cols,
                  const Matrix *twin) {
    visit(walk, (Param){role, .n_rows = n_rows, .n_cols = n_cols, .init = INIT_NORMAL,
                        .matrix = matrix, .twin = twin});
}

static void weight(Walk *walk, Role role, Linear *linear, size_t n_out, size_t n_in,
                   const Matrix *twin) {
    visit(walk, (Param){role, .n_rows = n_out, .n_cols = n_in, .init = INIT_UNIFORM, .fan_in = n_in,
                        .matrix = &linear->weight, .twin = twin});
}

static void bias(Walk *walk, Role role, Linear *linear, size_t n_out, size_t n_in) {
    visit(walk, (Param){role, .is_bias = true, .n_rows = n_out, .n_cols = 1, .init = INIT_UNIFORM,
                        .fan_in = n_in, .vector = &linear->bias});
}

static void linear(Walk *walk, Role role, Linear *layer, size_t n_out, size_t n_in, bool has_bias) {
    weight(walk, role, layer, n_out, n_in, NULL);
    if (has_bias)
        bias(walk, role, layer, n_out, n_in);
}

static void norm(Walk *walk, Role role, Norm *module, size_t d) {
    const Arch *arch = walk->arch;
    if (module->kind == NORM_NONE) {
        module->kind = arch->norm.kind;
        module->eps = (float)arch->norm.eps;
    }
    visit(walk,
          (Param){role, .n_rows = d, .n_cols = 1, .init = INIT_ONES, .vector = &module->weight});
    if (arch->norm.kind == NORM_LAYER && !arch->norm.lacks_bias)
        visit(walk, (Param){role, .is_bias = true, .n_rows = d, .n_cols = 1, .init = INIT_ZEROS,
                            .vector = &module->bias});
}

static void sublayer_norms(Walk *walk, unsigned places, Role role, Role output_role,
                           SublayerNorms *norms) {
    assert(!(places & NORM_ON_INPUT && places & NORM_ON_SUM)); /* they share a role */
    if (places & (NORM_ON_INPUT | NORM_ON_SUM))
        norm(walk, role, places & NORM_ON_SUM ? &norms->sum : &norms->input, walk->arch->d_model);
    if (places & NORM_ON_OUTPUT)
        norm(walk, output_role, &norms->output, walk->arch->d_model);
}

typedef struct {
    Role q, k, v, out, norm;
} AttentionRoles;

static const AttentionRoles SELF = {ROLE_Q, ROLE_K, ROLE_V, ROLE_OUT, ROLE_ATTENTION_NORM};
static const AttentionRoles CROSS = {ROLE_CROSS_Q, ROLE_CROSS_K, ROLE_CROSS_V, ROLE_CROSS_OUT,
                                     ROLE_CROSS_NORM};

/* PyTorch fuses Q, K and V, so their three weights are drawn before their three biases. */
static void attention(Walk *walk, const LayerSpec *spec, AttentionRoles roles,
                      AttentionWeights *weights) {
    size_t d = walk->arch->d_model;
    size_t d_queries = spec->n_heads * spec->d_head, d_keys = spec->n_key_heads * spec->d_head;
    bool has_keys = roles.k != ROLE_K || spec->attention != ATTENTION_LSH;
    weight(walk, roles.q, &weights->q, d_queries, d, NULL);
    if (has_keys)
        weight(walk, roles.k, &weights->k, d_keys, d, NULL);
    weight(walk, roles.v, &weights->v, d_keys, d, NULL);
    if (spec->has_qkv_bias) {
        bias(walk, roles.q, &weights->q, d_queries, d);
        if (has_keys)
            bias(walk, roles.k, &weights->k, d_keys, d);
        bias(walk, roles.v, &weights->v, d_keys, d);
    }
    linear(walk, roles.out, &weights->out, d, d_queries, spec->has_out_bias);
    sublayer_norms(walk, spec->attention_norms, roles.norm, ROLE_ATTENTION_OUTPUT_NORM,
                   &weights->norms);
    if (spec->qk_norm != QK_NORM_NONE) {
        bool is_by_head = spec->qk_norm == QK_NORM_HEAD;
        norm(walk, ROLE_Q_NORM, &weights->q_norm, is_by_head ? spec->d_head : d_queries);
        norm(walk, ROLE_K_NORM, &weights->k_norm, is_by_head ? spec->d_head : d_keys);
    }
}

static void relative(Walk *walk, const LayerSpec *spec, RelativeWeights *weights) {
    const Arch *arch = walk->arch;
    size_t d_queries = spec->n_heads * spec->d_head;
    weight(walk, ROLE_DISTANCE, &weights->distance, d_queries, arch->d_model, NULL);
    Param vector = {ROLE_CONTENT_BIAS,
                    .n_rows = d_queries,
                    .n_cols = 1,
                    .init = INIT_UNIFORM,
                    .fan_in = arch->d_model,
                    .vector = &weights->content_bias,
                    .is_shared = arch->positions.is_shared};
    visit(walk, vector);
    vector.role = ROLE_DISTANCE_BIAS;
    vector.vector = &weights->distance_bias;
    visit(walk, vector);
}

static void layer(Walk *walk, Layer *weights) {
    const LayerSpec *spec = arch_layer(walk->arch, walk->stack, walk->layer);
    size_t d = walk->arch->d_model;
    attention(walk, spec, SELF, &weights->self);
    if (walk->arch->positions.kind == POSITIONS_RELATIVE)
        relative(walk, spec, &weights->relative);
    if (walk->stack == 1)
        attention(walk, spec, CROSS, &weights->cross);
    if (spec->is_gated)
        linear(walk, ROLE_GATE, &weights->gate, spec->d_ff, d, spec->has_ffn_bias);
    linear(walk, ROLE_UP, &weights->up, spec->d_ff, d, spec->has_ffn_bias);
    linear(walk, ROLE_DOWN, &weights->down, d, spec->d_ff, spec->has_ffn_bias);
    sublayer_norms(walk, spec->ffn_norms, ROLE_FFN_NORM, ROLE_FFN_OUTPUT_NORM, &weights->ffn_norms);
}

static void tables(Walk *walk, Stack *stacks) {
    const Arch *arch = walk->arch;
    size_t n_stacks = arch_n_stacks(arch), d = arch_d_positions(arch);
    for (size_t i = walk->stack = 0; i < n_stacks && !arch->clusters.count; i = ++walk->stack)
        table(walk, ROLE_EMBEDDING, &stacks[i].embedding, arch_vocab_size(arch, i), arch->d_embed,
              i == 1 && !arch->target_vocab_size ? &stacks[0].embedding : NULL);
    for (size_t i = walk->stack = 0; i < n_stacks; i = ++walk->stack) {
        if (arch->positions.kind == POSITIONS_LEARNED || arch->positions.is_stored)
            table(walk, ROLE_POSITIONS, &stacks[i].positions,
                  arch->positions.n_positions + arch->positions.offset, d,
                  i == 1 && arch->positions.is_shared ? &stacks[0].positions : NULL);
        const Grid *grid = &arch->positions.grid;
        for (size_t axis = 0; axis < 2 && arch->positions.kind == POSITIONS_AXIAL; axis++)
            table(walk, axis ? ROLE_GRID_COLUMNS : ROLE_GRID_ROWS, &stacks[i].grid[axis],
                  grid->lengths[axis], grid->widths[axis], i == 1 ? &stacks[0].grid[axis] : NULL);
        if (arch->n_token_types)
            table(walk, ROLE_TOKEN_TYPES, &stacks[i].token_types, arch->n_token_types, d, NULL);
        if (arch->positions.buckets.n_buckets)
            table(walk, ROLE_RELATIVE_BIAS, &stacks[i].relative_bias,
                  arch->positions.buckets.n_buckets, arch_n_heads(arch, i), NULL);
    }
}

/* Clusters of one width are stored as one table, with one projection up. */
static void cluster(Walk *walk, Model *model, size_t index) {
    const Arch *arch = walk->arch;
    Cluster *weights = &model->clusters[index];
    Span ids = adaptive_ids(arch, index);
    size_t d = arch->d_model, width = adaptive_width(arch, index);
    bool is_slice = arch->clusters.divisor == 1, has_projections = !is_slice || width != d;
    bool is_shared = arch->clusters.shares_projection[index];
    Param rows = {ROLE_EMBEDDING,
                  .n_rows = ids.count,
                  .n_cols = width,
                  .matrix = &weights->table,
                  .first_row = is_slice ? ids.first : 0,
                  .n_stored_rows = is_slice ? arch->vocab_size : 0};
    walk->layer = is_slice ? 0 : index;
    visit(walk, rows);
    if (has_projections && walk->layer == index)
        visit(walk, (Param){ROLE_CLUSTER_UP, .n_rows = d, .n_cols = width,
                            .matrix = &weights->up.weight, .is_shared = is_shared});
    if (arch->head.kind != HEAD_VOCABULARY)
        return;
    rows.role = ROLE_HEAD;
    rows.matrix = &weights->out.weight;
    rows.twin = arch->head.is_tied ? &weights->table : NULL;
    visit(walk, rows);
    visit(walk, (Param){ROLE_HEAD, .is_bias = true, .n_rows = ids.count, .n_cols = 1,
                        .vector = &weights->out.bias, .first_row = rows.first_row,
                        .n_stored_rows = rows.n_stored_rows});
    walk->layer = index;
    if (has_projections)
        visit(walk, (Param){ROLE_CLUSTER_DOWN, .n_rows = width, .n_cols = d,
                            .matrix = &weights->down.weight, .is_shared = is_shared});
    if (index == 0 && arch->clusters.count > 1)
        linear(walk, ROLE_CLUSTER_GATES, &model->cluster_gates, arch->clusters.count - 1, width,
               true);
}

static void head(Walk *walk, Model *model) {
    const Arch *arch = walk->arch;
    Head *weights = &model->head;
    bool transforms = arch->head.transform != ACTIVATION_NONE;
    size_t d_hidden = arch->head.kind == HEAD_VOCABULARY ? arch->d_embed : arch->d_model;
    size_t d = transforms ? d_hidden : arch_d_output(arch);
    walk->stack = arch_last_stack(arch);
    if (transforms)
        linear(walk, ROLE_HEAD_TRANSFORM, &weights->transform, d, arch_d_output(arch),
               !arch->head.transform_lacks_bias);
    if (arch->head.has_norm)
        norm(walk, ROLE_HEAD_NORM, &weights->norm, d);
    bool is_tied = arch->head.kind == HEAD_VOCABULARY && arch->head.is_tied;
    weight(walk, ROLE_HEAD, &weights->out, arch->head.n_outputs, d,
           is_tied ? &model->stacks[walk->stack].embedding : NULL);
    if (arch->head.has_bias)
        bias(walk, ROLE_HEAD, &weights->out, arch->head.n_outputs, d);
}

bool params_visit(Model *model, ParamVisitor *visitor, void *context) {
    const Arch *arch = &model->arch;
    Walk walk = {arch, visitor, context, .ok = true};
    Layer stand_in = {0};
    for (size_t i = 0; i < arch->clusters.count; i++)
        cluster(&walk, model, i);
    walk.layer = 0;
    tables(&walk, model->stacks);
    for (walk.stack = 0; walk.stack < arch_n_stacks(arch); walk.stack++) {
        Stack *stack = &model->stacks[walk.stack];
        if (arch->norm.on_embeddings)
            norm(&walk, ROLE_EMBEDDING_NORM, &stack->embedding_norm, arch_d_positions(arch));
        if (arch->projection != PROJECT_NOTHING)
            linear(&walk, ROLE_PROJECT_IN, &stack->project_in, arch->d_model, arch->d_embed,
                   arch->projection == PROJECT_SUM);
        for (walk.layer = 0; walk.ok && walk.layer < arch->n_layers[walk.stack]; walk.layer++)
            layer(&walk, stack->layers ? &stack->layers[walk.layer] : &stand_in);
        walk.layer = 0;
        if (arch->norm.is_final)
            norm(&walk, ROLE_FINAL_NORM, &stack->final_norm, arch_d_streams(arch));
        if (arch->projection == PROJECT_TOKENS)
            weight(&walk, ROLE_PROJECT_OUT, &stack->project_out, arch->d_embed, arch->d_model,
                   NULL);
    }
    if (arch->head.kind != HEAD_NONE && !adaptive_has_head(arch))
        head(&walk, model);
    return walk.ok;
}

static bool count_param(void *context, const Param *param) {
    size_t *count = context;
    if (!param->twin)
        *count = size_add(*count, size_mul(param->n_rows, param->n_cols));
    return true;
}

size_t params_count(const Arch *arch) {
    Model model = {.arch = *arch};
    size_t count = 0;
    params_visit(&model, count_param, &count);
    return count;
}
