/* POST /v1/weights: a model's parameters, by the names and axes of core/model/named_weights.h. */
#include "api/endpoints/operations/operation.h"
#include "api/request/model_choice.h"
#include "api/request/selection.h"
#include "api/request/weight_names.h"

typedef struct {
    Indices layers, heads, features;
} WeightSelection;

typedef struct {
    ModelChoice model;
    Texts names;
    WeightSelection select;
    Indices ids;
    Format format;
} WeightsRequest;

static const Field SELECT[] = {
    {"layers", FIELD_INTEGERS, offsetof(WeightSelection, layers),
     "The layers that a `*` stands for. Negative ones count from the end.", ANY_INDEX},
    {"heads", FIELD_INTEGERS, offsetof(WeightSelection, heads),
     "The heads to keep, in this order. Grouped keys and values give the head that each reads.",
     ANY_INDEX},
    {"features", FIELD_INTEGERS, offsetof(WeightSelection, features),
     "The neurons to keep or, if none of the weights has neurons, the dimensions of the stream.",
     ANY_INDEX},
    {"ids", FIELD_MISTAKE, 0, "goes beside `select`, not in it."},
    {"positions", FIELD_MISTAKE, 0,
     "belongs to /v1/forward. Here, row p of `pos_embed` is position p."},
    {0},
};

#define IN(member) offsetof(WeightsRequest, member)

static const Field FIELDS[] = {
    {NULL, FIELD_GROUP, IN(model), .fields = MODEL_CHOICE_FIELDS},
    {"names", FIELD_TEXTS, IN(names),
     "Such as `unembed` or `layers.0.attn.w_q`. A `*` stands for one part between dots. "
     "/v1/models lists them.",
     .is_required = true},
    {"select", FIELD_OBJECT, IN(select), "Keeps some layers, heads or neurons.", .fields = SELECT},
    {"ids", FIELD_INTEGERS, IN(ids),
     "The tokens to keep of `embed` and `unembed`, in this order; or a classifier's outputs.",
     .max = FIELD_LARGE},
    FIELD_FORMAT(IN(format)),
    {"layers", FIELD_MISTAKE, 0, "goes in `select`."},
    {"heads", FIELD_MISTAKE, 0, "goes in `select`."},
    {"logit_ids", FIELD_MISTAKE, 0, "is called `ids` here."},
    {"tokens", FIELD_MISTAKE, 0, "is called `ids` here."},
    {"text", FIELD_MISTAKE, 0,
     "is not read here. Get its `tokens` from /v1/tokenize, and send them as `ids`."},
    {0},
};

/* The weights that a request names. */
typedef struct {
    NamedWeights all;
    const bool *is_chosen; /* for each */
} Chosen;

static const WeightAxis *find_axis(const Chosen *chosen, size_t i, AxisKind kind) {
    const NamedWeight *weight = &chosen->all.items[i];
    for (size_t a = 0; chosen->is_chosen[i] && a < weight->rank; a++)
        if (weight->axes[a].kind == kind)
            return &weight->axes[a];
    return NULL;
}

/* The weight with the shortest axis of a kind, against which a choice is checked. */
typedef struct {
    const char *name; /* NULL if no weight has such an axis */
    size_t n_choices;
} Bound;

static Bound find_bound(const Chosen *chosen, AxisKind kind) {
    Bound bound = {NULL, SIZE_MAX};
    for (size_t i = 0; i < chosen->all.count; i++) {
        const WeightAxis *axis = find_axis(chosen, i, kind);
        if (axis && axis->n_choices < bound.n_choices)
            bound = (Bound){chosen->all.items[i].name, axis->n_choices};
    }
    return bound;
}

/* Unlike the others, these may repeat, as a text's tokens do. */
static void check_ids(Call *call, Indices ids, Bound bound) {
    call_warn_if_idle(call, "ids", bound.name, "`embed` or `unembed` in `names`");
    for (size_t i = 0; bound.name && i < ids.count && run_ok(call->run); i++)
        if ((size_t)ids.items[i] >= bound.n_choices)
            field_error(call->run, PATH_ITEM(PATH("ids"), i), "out_of_range",
                        "is %lld, but `%s` has ids 0 to %zu.", (long long)ids.items[i], bound.name,
                        bound.n_choices - 1);
}

static void check_selected(Call *call, const char *key, Indices indices, Bound bound,
                           const char *things) {
    if (indices.count && !bound.name)
        document_warn(call->document, "`select.%s` has no effect: none of these weights has %s.",
                      key, things);
    else if (indices.count)
        selection_check_indices(call->run, PATH_KEY(PATH("select"), key), indices, bound.n_choices,
                                things);
}

static WeightChoice read_choice(Call *call, const WeightsRequest *request, const Chosen *chosen) {
    /* So a neuron's `w_out` and `unembed` come in one reply, each with the whole stream. */
    AxisKind features = find_bound(chosen, AXIS_NEURONS).name ? AXIS_NEURONS : AXIS_STREAM;
    WeightChoice choice = {{[AXIS_IDS] = request->ids, [AXIS_HEADS] = request->select.heads}};
    choice.along[features] = request->select.features;
    check_ids(call, request->ids, find_bound(chosen, AXIS_IDS));
    check_selected(call, "heads", request->select.heads, find_bound(chosen, AXIS_HEADS), "heads");
    check_selected(call, "features", request->select.features, find_bound(chosen, features),
                   features == AXIS_NEURONS ? "neurons" : "the stream's dimensions");
    return choice;
}

static Results plan(Call *call, const Chosen *chosen, const WeightChoice *choice) {
    Results results = {0};
    for (size_t i = 0; i < chosen->all.count && run_continue_at(call->run, i); i++) {
        const NamedWeight *weight = &chosen->all.items[i];
        if (chosen->is_chosen[i])
            operation_plan(call, &results, arena_printf(&call->run->kept, "%s", weight->name),
                           named_weight_shape(weight, choice));
    }
    return results;
}

static void handle(Call *call, void *fields) {
    WeightsRequest *request = fields;
    Run *run = call->run;
    const Model *model = model_choose(call, &request->model);
    if (!model)
        return;
    Chosen chosen = {named_weights_list(run, model)};
    chosen.is_chosen =
        weight_names_find(call, &model->arch, chosen.all, request->names, request->select.layers);
    if (!chosen.is_chosen)
        return;
    WeightChoice choice = read_choice(call, request, &chosen);
    Results results = plan(call, &chosen, &choice);
    if (!operation_start(call, &request->format, &results) ||
        !model_choice_build(call, &request->model, model,
                            document_memory(call->document, &results)))
        return;

    NamedWeights built = named_weights_list(run, model); /* a `config` has values only now */
    json_t *weights = document_put(call->document, "weights", json_object());
    const Result *result = results.first;
    for (size_t i = 0; i < built.count && run_ok(run); i++) {
        if (!chosen.is_chosen[i])
            continue;
        named_weight_read(run, model, &built.items[i], &choice, result->data);
        document_set(call->document, weights, result->name,
                     document_tensor(call->document, result->name, result));
        result = result->next;
    }
}

static const ReplyField REPLY[] = {
    {"model", SCHEMA_TYPE("string"), "The loaded model that answered."},
    REPLY_PRECISION,
    {"config", SCHEMA_TYPE("object"), "The request's `config`, with every default filled in."},
    {"weights", SCHEMA_MAP(SCHEMA_TENSOR),
     "By name. A matrix is (in, out), after any heads: `w_q` is (H, D, d) and `unembed` (D, V)."},
    {0},
};

const Endpoint ENDPOINT_WEIGHTS = {
    .path = "/v1/weights",
    .operation = "weights",
    .summary = "Read a model's parameters",
    .description = "The values that a pass computes with, under the same names in every family. "
                   "A server offers them only with --serve-weights.",
    .fields = FIELDS,
    .request_size = sizeof(WeightsRequest),
    .example = "{\"names\":[\"embed\"],\"ids\":[1],\"decimals\":3}",
    .reply = REPLY,
    .gives_weights = true,
    .handle = handle,
};
