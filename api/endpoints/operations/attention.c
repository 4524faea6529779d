/* POST /v1/attention. The weights and scores are read by the hooks that read them in a model. */
#include "core/ops/attention/attention.h"
#include "api/endpoints/operations/operation.h"
#include "api/request/masks.h"
#include "core/tasks/record.h"

enum { OUTPUT, ATTENTION, SCORES };
static const char *const RESULT_NAMES[] = {"output", "attention", "scores", NULL};

typedef struct {
    Tensor q, k, v;
    int64_t heads;
    double scale;
    MaskRequest masks;
    unsigned wanted;
    Format format;
} AttentionRequest;

#define IN(member) offsetof(AttentionRequest, member)

static const Field FIELDS[] = {
    {"q", FIELD_TENSOR, IN(q), "The queries: (T,d), (B,T,d) or (B,H,T,d).", .is_required = true},
    {"k", FIELD_TENSOR, IN(k), "The keys, in the same form, S of them.", .is_required = true},
    {"v", FIELD_TENSOR, IN(v), "The values, one for each key. They may have another width.",
     .is_required = true},
    {"heads", FIELD_INTEGER, IN(heads),
     "Splits the last axis of the first two forms into this many heads.", .initial = FIELD_UNSET,
     .min = 1, .max = FIELD_LARGE},
    {"scale", FIELD_NUMBER, IN(scale),
     "Multiplies the scores; 1 / sqrt(a head's width) unless given.", .initial = FIELD_UNSET,
     .min = -3.4e38, .max = 3.4e38},
    {"masks", FIELD_OBJECT, IN(masks),
     "What each query may see. All that are given apply together.", .fields = MASK_FIELDS},
    {"return", FIELD_CHOICES, IN(wanted), "The results; `output` and `attention` unless given.",
     .choices = RESULT_NAMES},
    FIELD_FORMAT(IN(format)),
    {NULL, FIELD_GROUP, .fields = MASK_MISTAKES},
    {0},
};

static size_t length_of(const Tensor *tensor) {
    return tensor->shape.dims[tensor->shape.rank - 2];
}

/* Whether the two agree on every axis but `free_axis`, counted from the end. */
static bool agree(const Tensor *a, const Tensor *b, size_t free_axis) {
    Shape shape = a->shape;
    if (shape.rank != b->shape.rank)
        return false;
    shape.dims[shape.rank - free_axis] = b->shape.dims[shape.rank - free_axis];
    return shape_equal(&shape, &b->shape);
}

static bool check_shapes(Run *run, const AttentionRequest *request, size_t *n_heads) {
    const Tensor *q = &request->q, *k = &request->k, *v = &request->v;
    if (q->shape.rank < 2 || q->shape.rank > 4)
        return tensor_refuse_shape(run, PATH("q"), q, "(T,d), (B,T,d) or (B,H,T,d)");
    if (!agree(q, k, 2))
        return tensor_refuse_shape(run, PATH("k"), k,
                                   "like `q`, %s, but for the number of positions",
                                   shape_text(&q->shape).text);
    if (!agree(k, v, 1))
        return tensor_refuse_shape(run, PATH("v"), v,
                                   "like `k`, %s, but for its width: each key has one value",
                                   shape_text(&k->shape).text);
    bool is_split = q->shape.rank == 4, is_given = request->heads != FIELD_UNSET;
    *n_heads = is_split ? q->shape.dims[1] : is_given ? (size_t)request->heads : 1;
    if (is_split && is_given && (size_t)request->heads != *n_heads)
        return field_refuse(run, PATH("heads"), "shape_mismatch",
                            "is %lld, but `q` is already split into %s. Remove it.",
                            (long long)request->heads, counted(*n_heads, "head").text);
    if (!is_split && (tensor_width(q) % *n_heads != 0 || tensor_width(v) % *n_heads != 0))
        return field_refuse(run, PATH("heads"), "shape_mismatch",
                            "is %zu, but must divide the widths of `q` and `v`, %zu and %zu.",
                            *n_heads, tensor_width(q), tensor_width(v));
    return true;
}

/* As the operations take it: a row for each token, with the heads side by side. */
static View join_heads(Run *run, const Tensor *tensor) {
    View lines = tensor_view(tensor);
    if (tensor->shape.rank < 4)
        return lines;
    size_t n_heads = tensor->shape.dims[1], length = length_of(tensor), d = lines.n_cols;
    View joined = op_result(run, lines.n_rows / n_heads, n_heads * d);
    for (size_t i = 0; joined.data && i < lines.n_rows / length; i++)
        op_copy(run, view_rows(lines, i * length, length),
                view_cols(view_rows(joined, i / n_heads * length, length), i % n_heads * d, d));
    return joined;
}

static Hook *plan_matrix(Call *call, Results *results, int which, const Attention *attention) {
    Recording recording = {.layout = &attention->queries,
                           .n_heads = attention->n_heads,
                           .n_value_heads = attention->n_heads,
                           .width = attention->keys.longest,
                           .hidden = which == SCORES ? -INFINITY : 0};
    Result plan = {.name = RESULT_NAMES[which],
                   .shape = record_shape(&recording, 0),
                   .has_nulls = which == SCORES};
    recording.result = results_add(call->run, results, plan);
    return record_tile_hook(call->run, &recording);
}

static void handle(Call *call, void *fields) {
    const AttentionRequest *request = fields;
    Run *run = call->run;
    size_t n_heads = 1;
    if (!check_shapes(run, request, &n_heads))
        return;
    size_t rank = request->q.shape.rank, n_rows = rank > 2 ? request->q.shape.dims[0] : 1;
    if (!call_check_batch(call, "q", n_rows) ||
        !call_check_tokens(call, "q", length_of(&request->q)) ||
        !call_check_tokens(call, "k", length_of(&request->k)))
        return;
    Layout queries = layout_pack(run, n_rows, NULL, length_of(&request->q));
    Layout keys = layout_pack(run, n_rows, NULL, length_of(&request->k));
    Mask mask = {0};
    bool *is_padding = NULL;
    if (!masks_resolve(run, "masks", &request->masks, (MaskTarget){n_heads, queries.longest, &keys},
                       &mask, &is_padding))
        return;
    mask.is_padding = is_padding;

    Attention attention = {.q = join_heads(run, &request->q),
                           .k = join_heads(run, &request->k),
                           .v = join_heads(run, &request->v),
                           .queries = queries,
                           .keys = keys,
                           .n_heads = n_heads,
                           .n_key_heads = n_heads,
                           .mask = mask};
    size_t d_head = attention.q.n_cols / n_heads;
    attention.scale =
        (float)(call_has(call, "scale") ? request->scale : 1 / sqrt((double)size_max(d_head, 1)));
    unsigned wanted = call_has(call, "return") ? request->wanted : 1U << OUTPUT | 1U << ATTENTION;
    Shape shape = request->q.shape;
    shape.dims[rank - 1] = tensor_width(&request->v);
    Results results = {0};
    Recording output = {.layout = &queries, .width = shape.dims[rank - 1]};
    output.n_heads = output.n_value_heads = rank == 4 ? n_heads : 0;
    output.result = wanted & 1U << OUTPUT ? operation_plan(call, &results, "output", shape) : NULL;
    attention.pattern =
        wanted & 1U << ATTENTION ? plan_matrix(call, &results, ATTENTION, &attention) : NULL;
    attention.scores =
        wanted & 1U << SCORES ? plan_matrix(call, &results, SCORES, &attention) : NULL;
    if (!operation_start(call, &request->format, &results))
        return;

    bool has_blind_query = false;
    View z = op_attention(run, &attention, &has_blind_query);
    if (output.result)
        record_view(run, &output, z);
    if (has_blind_query)
        document_warn(call->document, "%s", MASKS_BLIND_WARNING);
    document_put_results(call->document, &results);
}

static const ReplyField REPLY[] = {
    {"output", SCHEMA_TENSOR, "Each query's weighted sum of the values, in the form of `q`."},
    {"attention", SCHEMA_TENSOR, "(B,H,T,S): the weights."},
    {"scores", SCHEMA_TENSOR, "(B,H,T,S): scaled, biased and masked; null where hidden."},
    {0},
};

const Endpoint ENDPOINT_ATTENTION = {
    .path = "/v1/attention",
    .operation = "attention",
    .summary = "Scaled dot-product attention",
    .description = "softmax(scale * Q K^T + bias) V on your own queries, keys and values.",
    .fields = FIELDS,
    .request_size = sizeof(AttentionRequest),
    .example = "{\"q\":[[1]],\"k\":[[2],[1],[0]],\"v\":[[10],[20],[30]]}",
    .reply = REPLY,
    .handle = handle,
};
