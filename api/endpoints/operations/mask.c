/* POST /v1/mask */
#include "api/endpoints/operations/operation.h"
#include "api/request/masks.h"

typedef struct {
    int64_t queries, keys;
    MaskRequest masks;
    Format format;
} MaskQuery;

#define IN(member) offsetof(MaskQuery, member)

static const Field FIELDS[] = {
    {"queries", FIELD_INTEGER, IN(queries), "T, the number of queries.", .min = 1,
     .max = FIELD_LARGE, .is_required = true},
    {"keys", FIELD_INTEGER, IN(keys), "S, the number of keys; as `queries` unless given.",
     .initial = FIELD_UNSET, .min = 1, .max = FIELD_LARGE},
    {"masks", FIELD_OBJECT, IN(masks), "The masks to combine.", .fields = MASK_FIELDS},
    FIELD_FORMAT(IN(format)),
    {NULL, FIELD_GROUP, .fields = MASK_MISTAKES},
    {0},
};

/* Asks the code that attention asks, so the answer is what attention would do. */
static void find_blocked(const Mask *mask, Query query, float *line, bool *blocked) {
    Span reach = mask_visible(mask, query);
    view_fill(view_of(line, 1, reach.count), 0);
    mask_hide(mask, query, reach, line, 1);
    for (size_t j = 0; j < query.keys->length; j++)
        blocked[j] = j - reach.first >= reach.count || line[j - reach.first] != 0;
}

static void handle(Call *call, void *fields) {
    const MaskQuery *request = fields;
    Run *run = call->run;
    size_t n_rows, n_heads, n_queries = (size_t)request->queries;
    size_t n_keys = request->keys == FIELD_UNSET ? n_queries : (size_t)request->keys;
    masks_own_axes(&request->masks, &n_rows, &n_heads);
    if (!call_check_tokens(call, "queries", n_queries) ||
        !call_check_tokens(call, "keys", n_keys) || !call_check_batch(call, "masks", n_rows))
        return;
    Layout queries = layout_pack(run, n_rows, NULL, n_queries),
           keys = layout_pack(run, n_rows, NULL, n_keys);
    Mask mask = {0};
    bool *is_padding = NULL;
    masks_resolve(run, "masks", &request->masks, (MaskTarget){n_heads, n_queries, &keys}, &mask,
                  &is_padding);
    mask.is_padding = is_padding;
    Results results = {0};
    Result plan = {.name = "blocked",
                   .shape = SHAPE(n_rows, n_heads, n_queries, n_keys),
                   .element = ELEMENT_FLAG};
    const Result *blocked = results_add(run, &results, plan);
    float *line = op_result(run, 1, n_keys).data;
    if (!operation_start(call, &request->format, &results))
        return;
    for (size_t i = 0; i < n_rows * n_heads * n_queries && run_continue(run); i++) {
        size_t b = i / n_queries / n_heads;
        Query query = {&queries.sequences[b], &keys.sequences[b], i / n_queries % n_heads,
                       i % n_queries};
        find_blocked(&mask, query, line, (bool *)blocked->data + i * n_keys);
    }
    document_put_results(call->document, &results);
}

static const ReplyField REPLY[] = {
    {"blocked", SCHEMA_TENSOR,
     "(B,H,T,S) booleans: true where a query may not attend. B and H are 1 unless a mask has "
     "them."},
    {0},
};

const Endpoint ENDPOINT_MASK = {
    .path = "/v1/mask",
    .operation = "mask",
    .summary = "Combine masks",
    .description = "Shows which keys a set of masks hides from each query.",
    .fields = FIELDS,
    .request_size = sizeof(MaskQuery),
    .example = "{\"queries\":4,\"masks\":{\"causal\":true}}",
    .reply = REPLY,
    .handle = handle,
};
