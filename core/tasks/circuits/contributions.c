#include "core/tasks/circuits/contributions.h"

#include "core/base/size.h"
#include "core/ops/arrange.h"
#include "core/tasks/circuits/direction.h"
#include "core/tasks/circuits/snapshot.h"

/* The two kinds of attention in a decoder. */
typedef struct {
    const char *heads, *keys; /* the names of its results */
    Point v, pattern, z, raw, out;
} Kind;

static const Kind KINDS[] = {
    {"heads", "key_contributions", POINT_V, POINT_PATTERN, POINT_Z, POINT_RAW, POINT_OUT},
    {"cross_heads", "cross_key_contributions", POINT_CROSS_V, POINT_CROSS_PATTERN, POINT_CROSS_Z,
     POINT_CROSS_RAW, POINT_CROSS_OUT},
};

/* One layer's values at each row's aim, (B, width); but `v` has every token. Most stay empty. */
typedef struct {
    View edited[N_POINTS], unedited[N_POINTS];
} Values;

struct Contributions {
    Run *run;
    const Forward *forward;
    const Aim *aims;
    size_t stack, n_layers, n_rows;
    Selection select;
    Values *layers;
    Result *embed, *heads[2], *ffn, *rest, *keys[2], *neurons; /* each NULL unless wanted */
};

const char *contributions_why_not(const Arch *arch) {
    size_t stack = arch_last_stack(arch);
    for (size_t i = 0; i < arch->n_layers[stack]; i++) {
        const LayerSpec *layer = arch_layer(arch, stack, i);
        if ((layer->attention_norms | layer->ffn_norms) & NORM_ON_SUM)
            return "it normalises the stream after each sum, so no part reaches the head "
                   "directly. `sweep` measures what each part does in any model";
    }
    if (arch->head.transform != ACTIVATION_NONE || arch->head.has_norm ||
        (arch->head.kind == HEAD_VOCABULARY && arch->clusters.count) ||
        (arch->head.kind == HEAD_SEQUENCE && arch->head.pick == PICK_MEAN))
        return "its head is not one linear step from one token, so the score is no sum of parts. "
               "`sweep` measures what each part does in any model";
    return NULL;
}

static size_t n_kinds(const Contributions *plan) {
    return plan->stack == DECODER ? 2 : 1;
}

/* The stack whose tokens a kind of attention reads. */
static size_t key_stack(const Contributions *plan, size_t kind) {
    return kind ? ENCODER : plan->stack;
}

static void plan_results(Contributions *plan, Results *results) {
    const Forward *forward = plan->forward;
    const Arch *arch = &forward->model->arch;
    Run *run = plan->run;
    size_t n_layers = indices_count(plan->select.layers, plan->n_layers), n_rows = plan->n_rows;
    size_t n_heads = indices_count(plan->select.heads, arch_n_heads(arch, plan->stack)), d_ff = 0;
    if (forward->wanted & WANTED(WANT_CONTRIBUTIONS)) {
        const char *group = WANT_NAMES[WANT_CONTRIBUTIONS];
        plan->embed = results_add(run, results, (Result){NULL, group, "embed", SHAPE(n_rows)});
        for (size_t k = 0; k < n_kinds(plan); k++)
            plan->heads[k] = results_add(
                run, results,
                (Result){NULL, group, KINDS[k].heads, SHAPE(n_layers, n_rows, n_heads)});
        plan->ffn =
            results_add(run, results, (Result){NULL, group, "ffn", SHAPE(n_layers, n_rows)});
        plan->rest = results_add(run, results, (Result){NULL, group, "rest", SHAPE(n_rows)});
    }
    for (size_t k = 0; forward->wanted & WANTED(WANT_KEY_CONTRIBUTIONS) && k < n_kinds(plan); k++) {
        size_t n_keys = forward->sides[key_stack(plan, k)].batch.layout.longest;
        Result keys = {.name = KINDS[k].keys, .needs_zeroes = true};
        keys.shape = SHAPE(n_layers, n_rows, n_heads, n_keys);
        plan->keys[k] = results_add(run, results, keys);
    }
    for (size_t i = 0; i < plan->n_layers; i++)
        d_ff = size_max(d_ff, arch_layer(arch, plan->stack, i)->d_ff);
    Result neurons = {.name = WANT_NAMES[WANT_NEURON_CONTRIBUTIONS], .needs_zeroes = true};
    neurons.shape = SHAPE(n_layers, n_rows, indices_count(plan->select.features, d_ff));
    if (forward->wanted & WANTED(WANT_NEURON_CONTRIBUTIONS))
        plan->neurons = results_add(run, results, neurons);
}

/* Keeps the weights of each row's aim. As tiles, since the whole matrix is not needed. */
typedef struct {
    Hook hook;
    const Aim *aims;
    View weights; /* (B, H * longest S) */
    size_t n_keys;
} WeightKeeper;

static void keep_weights(const Hook *hook, const Tile *tile) {
    const WeightKeeper *keeper = (const WeightKeeper *)hook;
    size_t query = keeper->aims[tile->sequence].position - tile->queries.first;
    if (query < tile->queries.count)
        tile_spread(tile, view_row(tile->values, query), 0,
                    view_row(keeper->weights, tile->sequence) + tile->head * keeper->n_keys);
}

static void keep(Contributions *plan, const Camera *camera, size_t layer, Point point) {
    Site site = {plan->stack, layer, point};
    View *edited = &plan->layers[layer].edited[point];
    if (!edited->data && site_exists(&plan->forward->model->arch, site))
        *edited = snapshot_at(camera, site, AFTER_EDITS);
}

static void keep_keys(Contributions *plan, const Camera *of_aims, const Camera *of_keys,
                      size_t layer, size_t k) {
    Site site = {plan->stack, layer, KINDS[k].pattern};
    View weights = plan->layers[layer].edited[site.point] = snapshot_room(of_aims, site);
    WeightKeeper keeper = {{.read_tile = keep_weights},
                           plan->aims,
                           weights,
                           plan->forward->sides[key_stack(plan, k)].batch.layout.longest};
    hooks_add(plan->run, of_aims->hooks, &plan->forward->model->arch, site,
              arena_copy(&plan->run->kept, &keeper, sizeof keeper));
    keep(plan, of_keys, layer, KINDS[k].v);
}

/* Where an edit adds to the stream what no part wrote. */
static const Point POINTS_OF_REST[] = {
    POINT_RESID_PRE, POINT_RAW,         POINT_OUT,        POINT_RESID_MID,  POINT_CROSS_RAW,
    POINT_CROSS_OUT, POINT_RESID_CROSS, POINT_RESID_POST, POINT_FINAL_NORM,
};

/* cameras[0] is of the aims, and the next two of all the keys of each kind of attention. */
static void keep_layer(Contributions *plan, const Camera cameras[3], size_t layer) {
    for (size_t i = 0; i < COUNT_OF(POINTS_OF_REST); i++) {
        Site site = {plan->stack, layer, POINTS_OF_REST[i]};
        bool is_embedding = layer == 0 && site.point == POINT_RESID_PRE;
        if (!is_embedding && !hook_edits(hooks_at(cameras->hooks, site)))
            continue;
        plan->layers[layer].unedited[site.point] = snapshot_at(cameras, site, BEFORE_EDITS);
        keep(plan, cameras, layer, site.point);
    }
    bool is_chosen = indices_contain(plan->select.layers, layer, plan->n_layers);
    for (size_t k = 0; k < n_kinds(plan); k++) {
        keep(plan, cameras, layer, KINDS[k].z);
        keep(plan, cameras, layer, KINDS[k].raw);
        if (plan->keys[k] && is_chosen)
            keep_keys(plan, cameras, &cameras[1 + k], layer, k);
    }
    keep(plan, cameras, layer, POINT_FFN_OUT);
    if (plan->neurons && is_chosen) {
        keep(plan, cameras, layer, POINT_FFN_POST);
        keep(plan, cameras, layer, POINT_FFN_RAW);
    }
    if (layer + 1 == plan->n_layers) {
        keep(plan, cameras, layer, POINT_RESID_MID);
        keep(plan, cameras, layer, POINT_RESID_POST);
    }
}

Contributions *contributions_plan(Run *run, const Forward *forward, const Aim *aims, Hooks *hooks,
                                  Results *results) {
    const Side *side = forward_last_side(forward);
    size_t stack = arch_last_stack(&forward->model->arch), n_rows = side->batch.layout.n_sequences;
    size_t n_layers = forward->model->arch.n_layers[stack];
    Contributions *plan = ARENA_NEW(&run->kept, Contributions, 1);
    Values *layers = ARENA_NEW(&run->kept, Values, n_layers);
    Excerpt *rows = ARENA_NEW(&run->scratch, Excerpt, n_rows);
    size_t *tokens = ARENA_NEW(&run->kept, size_t, n_rows);
    if (!tokens)
        return NULL;
    *plan = (Contributions){run, forward, aims, stack, n_layers, n_rows, side->select, layers};
    plan_results(plan, results);
    for (size_t b = 0; b < n_rows; b++) {
        rows[b].row = b;
        tokens[b] = side->batch.layout.sequences[b].first + aims[b].position;
    }
    Camera cameras[3] = {{run, forward, hooks, {tokens, n_rows}}};
    for (size_t k = 0; plan->keys[0] && k < n_kinds(plan); k++)
        cameras[1 + k] = (Camera){
            run, forward, hooks,
            excerpts_tokens(&run->kept, forward, key_stack(plan, k), (Excerpts){rows, n_rows})};
    for (size_t layer = 0; layer < n_layers && run_continue(run); layer++)
        keep_layer(plan, cameras, layer);
    return plan;
}

/* A layer, and the i-th of those that the results show; or past them all, if they do not. */
typedef struct {
    const Values *values;
    const LayerSpec *spec;
    const Layer *weights;
    size_t slot;
} Part;

/* Row b of a result's slot. */
static float *cells_of(const Contributions *plan, const Result *result, size_t slot, size_t b) {
    size_t n_cells = shape_count(&result->shape) / (result->shape.dims[0] * plan->n_rows);
    return (float *)result->data + (slot * plan->n_rows + b) * n_cells;
}

static void pass_edits(const Contributions *plan, Direction direction, const Values *values,
                       Point point) {
    direction_pass_edits(plan->run, direction, values->unedited[point], values->edited[point]);
}

/* Each key's weight, times what its value would contribute as the head's whole result. */
static void split_by_key(const Contributions *plan, const Part *part, size_t k, size_t b,
                         size_t head, const float *u, float *cells) {
    const Layout *keys = &plan->forward->sides[key_stack(plan, k)].batch.layout;
    size_t d = part->spec->d_head, n_sharing = part->spec->n_heads / part->spec->n_key_heads;
    const float *weights =
        view_row(part->values->edited[KINDS[k].pattern], b) + head * keys->longest;
    View v = view_cols(part->values->edited[KINDS[k].v], head / n_sharing * d, d);
    for (size_t s = 0; s < keys->sequences[b].length; s++)
        cells[s] =
            (float)(weights[s] * kernels.dot(view_row(v, keys->sequences[b].first + s), u, d));
}

/* Adds to the constants whatever the layer is; `is_shown` says whether its heads are wanted. */
static void split_attention(const Contributions *plan, const Part *part, size_t k, Direction stream,
                            bool is_shown) {
    Run *run = plan->run;
    const Kind *kind = &KINDS[k];
    const AttentionWeights *weights = k ? &part->weights->cross : &part->weights->self;
    pass_edits(plan, stream, part->values, kind->out);
    Direction raw =
        direction_before_norm(run, stream, &weights->norms.output, part->values->edited[kind->raw]);
    pass_edits(plan, raw, part->values, kind->raw);
    View u = direction_before_linear(run, raw, &weights->out).vectors; /* (B, H * d) */

    size_t n_heads = part->spec->n_heads, d = part->spec->d_head;
    for (size_t b = 0; is_shown && b < plan->n_rows && run_continue(run); b++) {
        for (size_t i = 0; i < indices_count(plan->select.heads, n_heads); i++) {
            size_t head = indices_at(plan->select.heads, i, n_heads);
            const float *own = view_row(u, b) + head * d;
            const float *z = view_row(part->values->edited[kind->z], b) + head * d;
            if (plan->heads[k])
                cells_of(plan, plan->heads[k], part->slot, b)[i] = (float)kernels.dot(z, own, d);
            if (plan->keys[k])
                split_by_key(plan, part, k, b, head, own,
                             cells_of(plan, plan->keys[k], part->slot, b) +
                                 i * plan->keys[k]->shape.dims[3]);
        }
    }
}

static void split_feed_forward(const Contributions *plan, const Part *part, Direction stream) {
    Run *run = plan->run;
    const View *values = part->values->edited;
    for (size_t b = 0; plan->ffn && b < plan->n_rows && run_ok(run); b++)
        *cells_of(plan, plan->ffn, part->slot, b) = (float)kernels.dot(
            view_row(values[POINT_FFN_OUT], b), view_row(stream.vectors, b), stream.vectors.n_cols);
    if (!plan->neurons)
        return;
    stream.constants = ARENA_NEW(&run->scratch, double, plan->n_rows); /* its biases are in `ffn` */
    Direction raw =
        direction_before_norm(run, stream, &part->weights->ffn_norms.output, values[POINT_FFN_RAW]);
    View u = direction_before_linear(run, raw, &part->weights->down).vectors; /* (B, F) */
    for (size_t b = 0; b < plan->n_rows && run_ok(run); b++) {
        float *products = view_row(u, b);
        kernels.multiply(view_row(values[POINT_FFN_POST], b), products, products, u.n_cols);
        features_pick(plan->select.features, products, u.n_cols,
                      cells_of(plan, plan->neurons, part->slot, b));
    }
}

/* The first slot that shows a layer, or the number of slots. */
static size_t slot_of(const Contributions *plan, size_t layer) {
    size_t slot = 0, n_shown = indices_count(plan->select.layers, plan->n_layers);
    while (slot < n_shown && indices_at(plan->select.layers, slot, plan->n_layers) != layer)
        slot++;
    return slot;
}

/* Attention writes to the first stream and the feed-forward to the last: mostly, the same one. */
static void split_layer(const Contributions *plan, size_t layer, Direction first, Direction last) {
    const Model *model = plan->forward->model;
    Part part = {&plan->layers[layer], arch_layer(&model->arch, plan->stack, layer),
                 &model->stacks[plan->stack].layers[layer], slot_of(plan, layer)};
    size_t n_shown = indices_count(plan->select.layers, plan->n_layers);
    ArenaMark mark = arena_mark(&plan->run->scratch);
    for (size_t k = 0; (plan->heads[0] || plan->keys[0]) && k < n_kinds(plan); k++)
        split_attention(plan, &part, k, first, part.slot < n_shown);
    if (part.slot < n_shown)
        split_feed_forward(plan, &part, last);
    pass_edits(plan, last, part.values, POINT_RESID_PRE);
    pass_edits(plan, first, part.values, POINT_RESID_MID);
    pass_edits(plan, first, part.values, POINT_RESID_CROSS);
    pass_edits(plan, last, part.values, POINT_RESID_POST);
    arena_release(&plan->run->scratch, mark);
}

/* The score as a function of the streams that leave the last layer, (B, streams * D). */
static Direction direction_of_streams(const Contributions *plan) {
    Run *run = plan->run;
    const Model *model = plan->forward->model;
    const Stack *weights = &model->stacks[plan->stack];
    const Values *top = &plan->layers[plan->n_layers - 1];
    Direction direction = direction_of_score(run, model, plan->aims, plan->n_rows);
    if (model->arch.projection == PROJECT_TOKENS)
        direction = direction_before_linear(run, direction, &weights->project_out);
    pass_edits(plan, direction, top, POINT_FINAL_NORM);
    View streams = top->edited[POINT_RESID_POST];
    if (model->arch.residual)
        streams = op_concatenate(run, top->edited[POINT_RESID_MID], streams);
    return direction_before_norm(run, direction, &weights->final_norm, streams);
}

/* `select` may name a layer from both ends. Its first slot has been filled. */
static void fill_repeats(const Contributions *plan, const Result *result) {
    for (size_t slot = 0; result && slot < result->shape.dims[0] && run_continue(plan->run);
         slot++) {
        size_t first = slot_of(plan, indices_at(plan->select.layers, slot, plan->n_layers));
        if (first < slot)
            memcpy(cells_of(plan, result, slot, 0), cells_of(plan, result, first, 0),
                   shape_count(&result->shape) / result->shape.dims[0] * sizeof(float));
    }
}

void contributions_fill(Contributions *plan) {
    Run *run = plan->run;
    size_t d = plan->forward->model->arch.d_model;
    Direction all = direction_of_streams(plan);
    if (!run_ok(run))
        return;
    Direction first = {view_cols(all.vectors, 0, d), all.constants};
    Direction last = {view_cols(all.vectors, all.vectors.n_cols - d, d), all.constants};
    for (size_t layer = 0; layer < plan->n_layers && run_continue(run); layer++)
        split_layer(plan, layer, first, last);
    const Result *by_layer[] = {plan->heads[0], plan->heads[1], plan->keys[0],
                                plan->keys[1],  plan->ffn,      plan->neurons};
    for (size_t i = 0; i < COUNT_OF(by_layer); i++)
        fill_repeats(plan, by_layer[i]);
    for (size_t b = 0; plan->embed && b < plan->n_rows && run_ok(run); b++) {
        const float *embedding = view_row(plan->layers[0].unedited[POINT_RESID_PRE], b);
        double sum = 0; /* every stream starts from it */
        for (size_t at = 0; at < all.vectors.n_cols; at += d)
            sum += kernels.dot(embedding, view_row(all.vectors, b) + at, d);
        ((float *)plan->embed->data)[b] = (float)sum;
        ((float *)plan->rest->data)[b] = (float)all.constants[b];
    }
}
