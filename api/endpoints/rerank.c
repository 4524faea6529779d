/*
 * POST /v1/rerank, in the form that Cohere, Jina, vLLM and llama.cpp share. A cross-encoder reads
 * the query and one document as a pair, and its single logit says how well they go together.
 */
#include "api/endpoints/endpoint.h"
#include "api/request/model_choice.h"
#include "api/request/parts.h"
#include "api/request/target.h"
#include "core/ops/rank.h"
#include "core/tasks/forward.h"

typedef struct {
    const char *model;
    const json_t *query, *documents;
    int64_t top_n;
    bool return_documents, raw_scores, truncate;
} RerankRequest;

#define IN(member) offsetof(RerankRequest, member)

enum { MOST_DOCUMENTS = 10000 };

#define SCHEMA_DOCUMENT                                          \
    "{\"type\":[\"string\",\"object\"],\"required\":[\"text\"]," \
    "\"properties\":{\"text\":" SCHEMA_TYPE("string") "},\"additionalProperties\":false}"

static const Field FIELDS[] = {
    FIELD_MODEL_NAME(IN(model)),
    {"query", FIELD_ANY, IN(query), "What the documents should answer.", .is_required = true,
     .schema = SCHEMA_TYPE("string")},
    {"documents", FIELD_ANY, IN(documents), "Up to 10,000 strings, or objects with `text`.",
     .is_required = true, .schema = SCHEMA_LIST(SCHEMA_DOCUMENT)},
    {"top_n", FIELD_INTEGER, IN(top_n), "Gives no more than this many of the best.",
     .initial = FIELD_UNSET, .min = 1, .max = FIELD_LARGE},
    {"return_documents", FIELD_BOOL, IN(return_documents), "Gives each result its text."},
    {"raw_scores", FIELD_BOOL, IN(raw_scores), "Gives each logit, in place of its sigmoid."},
    {"truncate", FIELD_BOOL, IN(truncate),
     "Cuts a pair to the model's limit instead of refusing it. The reply says what was cut."},
    {"texts", FIELD_MISTAKE, 0, "is called `documents` here."},
    {"top_k", FIELD_MISTAKE, 0, "is called `top_n` here."},
    {"return_text", FIELD_MISTAKE, 0, "is called `return_documents` here."},
    {0},
};

static bool check_model(Run *run, const Arch *arch) {
    return (arch->head.kind == HEAD_SEQUENCE && arch->head.n_outputs == 1) ||
           field_refuse(run, PATH("model"), "unsupported_model",
                        "must be a cross-encoder, which gives a pair of texts one score, such as "
                        "cross-encoder/ms-marco-MiniLM-L6-v2. %s",
                        arch->head.kind == HEAD_SEQUENCE
                            ? "This one gives several: send `text` and `text_pair` to /v1/forward."
                            : "To compare texts with this one, use /v1/embeddings.");
}

static bool read_string(Run *run, const FieldPath *path, const json_t *value, Text *text) {
    *text = (Text){json_string_value(value), json_string_length(value)};
    return text->data || field_refuse_value(run, path, "invalid_type", value, "a string");
}

static bool read_document(Run *run, const FieldPath *path, const json_t *value, Text *text) {
    static const Field fields[] = {{"text", FIELD_ANY, 0, .is_required = true}, {0}};
    if (!json_is_object(value))
        return read_string(run, path, value, text);
    return fields_read(run, path, value, fields, &value) &&
           read_string(run, PATH_KEY(path, "text"), value, text);
}

static bool read_pairs(Call *call, const RerankRequest *request, TextRequest *pairs) {
    Run *run = call->run;
    const FieldPath *path = PATH("documents");
    size_t n = json_array_size(request->documents);
    Text query;
    if (!read_string(run, PATH("query"), request->query, &query))
        return false;
    if (query.size == 0)
        return field_refuse(run, PATH("query"), "empty_input", "is empty. Send some text.");
    if (n == 0)
        return field_refuse_value(
            run, path, json_is_array(request->documents) ? "empty_input" : "invalid_type",
            request->documents, "a list of one or more strings");
    if (!call_check_batch(call, "documents", n))
        return false;
    Text *queries = ARENA_NEW(&run->kept, Text, n), *documents = ARENA_NEW(&run->kept, Text, n);
    for (size_t i = 0; i < n && run_ok(run); i++) {
        queries[i] = query;
        read_document(run, PATH_ITEM(path, i), json_array_get(request->documents, i),
                      &documents[i]);
    }
    *pairs = (TextRequest){.text = {queries, n},
                           .pair = {documents, n},
                           .pair_name = "documents",
                           .add_special_tokens = true,
                           .truncate = request->truncate};
    return run_ok(run);
}

/* One pass, as /v1/forward makes it for `logits`. */
static void score_part(Call *call, const Model *model, Batch part, float *logits) {
    const Arch *arch = &model->arch;
    if (xl_of(arch->variant))
        xl_give(call->run, *xl_of(arch->variant), &part);
    Target target; /* an encoder-decoder classifies at its decoder's last token */
    if (!target_resolve(call, model, &(TargetRequest){0}, &(TextRequest){0}, &part, &target))
        return;
    Forward forward = {.model = model,
                       .sides = {{part, {.causal = arch_is_decoder(arch, 0)}},
                                 {target.input.batch, {.causal = true}}},
                       .wanted = WANTED(WANT_LOGITS),
                       .max_values = SIZE_MAX};
    ForwardOutput output;
    if (forward_plan(call->run, &forward, &output) && forward_compute(call->run, &forward, &output))
        memcpy(logits, results_find(&output.results, "logits")->data,
               part.layout.n_sequences * sizeof *logits);
}

/* (B), in run->kept. */
static float *score(Call *call, const Model *model, const Batch *all) {
    Run *run = call->run;
    float *logits = ARENA_NEW(&run->kept, float, all->layout.n_sequences);
    for (size_t first = 0; first < all->layout.n_sequences && run_continue(run);) {
        ArenaMark mark = arena_mark(&run->scratch);
        Batch part = parts_next(call, &model->arch, all, first);
        if (run_ok(run))
            score_part(call, model, part, logits + first);
        first += part.layout.n_sequences;
        arena_release(&run->scratch, mark);
    }
    return logits;
}

/* Ranks by logit, since the sigmoids of two large ones may round to the same number. */
static void report(Call *call, const RerankRequest *request, Texts documents, const float *logits) {
    Run *run = call->run;
    Document *document = call->document;
    size_t n_best = request->top_n == FIELD_UNSET
                        ? documents.count
                        : size_min((size_t)request->top_n, documents.count);
    float *best = ARENA_NEW(&run->kept, float, n_best);
    int32_t *indices = ARENA_NEW(&run->kept, int32_t, n_best);
    if (!run_ok(run))
        return;
    rank_top_k(logits, documents.count, n_best, best, indices);
    json_t *results = document_put(document, "results", json_array());
    for (size_t i = 0; i < n_best && run_continue_at(run, i); i++) {
        float relevance = request->raw_scores ? best[i] : (float)(1 / (1 + exp(-(double)best[i])));
        json_t *result = document_append(
            document, results,
            json_pack("{s:i,s:f}", "index", indices[i], "relevance_score", (double)relevance));
        if (request->return_documents)
            document_set(document, result, "document",
                         json_pack("{s:o}", "text", document_text(documents.items[indices[i]])));
    }
    json_int_t n_tokens = (json_int_t)call->info->n_input_tokens;
    document_put(document, "usage",
                 json_pack("{s:I,s:I}", "prompt_tokens", n_tokens, "total_tokens", n_tokens));
}

static void handle(Call *call, void *fields) {
    const RerankRequest *request = fields;
    call->n_rows_promised = MOST_DOCUMENTS;
    const Model *model = model_choose_loaded(call, request->model);
    TextRequest pairs;
    Input input = {0};
    if (!model || !check_model(call->run, &model->arch) || !read_pairs(call, request, &pairs) ||
        !input_from_text(call, model, 0, "query", &pairs, &input))
        return;
    call->info->n_input_tokens = input.batch.layout.n_tokens;
    if (run_expect_memory(call->run,
                          pass_least_memory(&model->arch, 0, input.batch.layout.longest)))
        report(call, request, pairs.pair, score(call, model, &input.batch));
}

static const ReplyField DOCUMENT[] = {
    {"text", SCHEMA_TYPE("string"), "As it was sent.", .is_required = true},
    {0},
};

static const ReplyField RESULT[] = {
    {"index", SCHEMA_TYPE("integer"), "Its place in `documents`.", .is_required = true},
    {"relevance_score", SCHEMA_TYPE("number"), "From 0 to 1; or with `raw_scores`, the logit.",
     .is_required = true},
    {"document", SCHEMA_TYPE("object"), "With `return_documents`.", DOCUMENT},
    {0},
};

static const ReplyField USAGE[] = {
    {"prompt_tokens", SCHEMA_TYPE("integer"), "The tokens of all pairs.", .is_required = true},
    {"total_tokens", SCHEMA_TYPE("integer"), "The same.", .is_required = true},
    {0},
};

static const ReplyField REPLY[] = {
    {"model", SCHEMA_TYPE("string"), "The loaded model that answered."},
    REPLY_PRECISION,
    {"results", SCHEMA_OBJECTS, "Best first. Of equals, the earlier comes first.", RESULT},
    {"usage", SCHEMA_TYPE("object"), "What was read.", USAGE},
    {"truncated", SCHEMA_INTEGERS,
     "With `truncate`, the tokens that each pair lost, in the order of `documents`."},
    {0},
};

const Endpoint ENDPOINT_RERANK = {
    .path = "/v1/rerank",
    .operation = "rerank",
    .summary = "Rank documents",
    .description = "Scores each document against a query with a cross-encoder, and sorts them.",
    .fields = FIELDS,
    .request_size = sizeof(RerankRequest),
    .example = "{\"query\":\"Who sat?\",\"documents\":[\"A dog ran.\",\"The cat sat.\"]}",
    .reply = REPLY,
    .handle = handle,
};
