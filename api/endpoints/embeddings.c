/*
 * POST /v1/embeddings, in OpenAI's form so that its clients work unchanged. The first stack runs,
 * and its output is pooled as the model's sentence-transformers settings say.
 */
#include "api/endpoints/endpoint.h"
#include "api/request/input.h"
#include "api/request/model_choice.h"
#include "core/model/pass.h"
#include "core/tasks/pooling.h"

typedef struct {
    const char *model, *user;
    const json_t *input;
    int encoding_format;
    int64_t dimensions;
    bool truncate;
} EmbeddingsRequest;

#define IN(member) offsetof(EmbeddingsRequest, member)

/* In TensorEncoding's order. */
static const char *const FORMAT_NAMES[] = {"float", "base64", NULL};

static const Field FIELDS[] = {
    FIELD_MODEL_NAME(IN(model)),
    {"input", FIELD_ANY, IN(input), "A string, a list of token ids, or a list of either.",
     .is_required = true,
     .schema = "{\"anyOf\":[" SCHEMA_TYPE("string") "," SCHEMA_STRINGS "," SCHEMA_INTEGERS
                                                    "," SCHEMA_LIST(SCHEMA_INTEGERS) "]}"},
    {"encoding_format", FIELD_CHOICE, IN(encoding_format),
     "Each embedding as a list of numbers, or as base64 of little-endian float32.",
     .choices = FORMAT_NAMES},
    {"dimensions", FIELD_INTEGER, IN(dimensions),
     "Keeps this many leading values, scaled to length 1 again if the model normalises.",
     .initial = FIELD_UNSET, .min = 1, .max = FIELD_LARGE},
    {"truncate", FIELD_BOOL, IN(truncate),
     "Cuts text to the model's limit instead of refusing it. The reply says what was cut."},
    {"user", FIELD_STRING, IN(user), "Accepted for OpenAI's clients, and not used."},
    {0},
};

static bool read_input(Call *call, const Model *model, const EmbeddingsRequest *request,
                       Batch *batch) {
    static const Field as_texts = {.type = FIELD_TEXTS};
    static const Field as_rows = {.type = FIELD_ROWS, .max = FIELD_LARGE};
    const FieldPath *path = PATH("input");
    const json_t *value = request->input;
    if (!json_is_string(value) && json_array_size(value) == 0)
        return field_refuse_value(call->run, path,
                                  json_is_array(value) ? "empty_input" : "invalid_type", value,
                                  "a string, a list of token ids, or a list of either");
    bool is_text = json_is_string(value) || json_is_string(json_array_get(value, 0));
    call_warn_if_idle(call, "truncate", is_text, "text as `input`");
    if (!is_text) {
        Rows rows = {0};
        return field_read(call->run, path, value, &as_rows, &rows) &&
               input_from_rows(call, model, 0, "input", &rows, batch);
    }
    TextRequest text = {.add_special_tokens = true, .truncate = request->truncate};
    Input input = {0};
    bool ok = field_read(call->run, path, value, &as_texts, &text.text) &&
              input_from_text(call, model, 0, "input", &text, &input);
    *batch = input.batch;
    return ok;
}

static void report(Call *call, View pooled, size_t n_tokens) {
    Document *document = call->document;
    Result *rows = ARENA_NEW(&call->run->kept, Result, pooled.n_rows);
    document_put(document, "object", json_string("list"));
    json_t *data = document_put(document, "data", json_array());
    for (size_t b = 0; rows && b < pooled.n_rows; b++) {
        rows[b] = (Result){.shape = SHAPE(pooled.n_cols), .data = view_row(pooled, b)};
        json_t *item = document_append(
            document, data, json_pack("{s:s,s:I}", "object", "embedding", "index", (json_int_t)b));
        document_set(document, item, "embedding", document_tensor(document, "embedding", &rows[b]));
    }
    document_put(document, "usage",
                 json_pack("{s:I,s:I}", "prompt_tokens", (json_int_t)n_tokens, "total_tokens",
                           (json_int_t)n_tokens));
}

static void handle(Call *call, void *fields) {
    const EmbeddingsRequest *request = fields;
    Run *run = call->run;
    call->document->format.encoding = request->encoding_format;
    call->document->format.is_bare = true;
    const Model *model = model_choose_loaded(call, request->model);
    Batch batch;
    if (!model || !read_input(call, model, request, &batch))
        return;
    size_t d_model = arch_d_output(&model->arch), n_rows = batch.layout.n_sequences;
    size_t width = request->dimensions == FIELD_UNSET ? d_model : (size_t)request->dimensions;
    if (width > d_model) {
        field_error(run, PATH("dimensions"), "out_of_range",
                    "is %zu, but this model's embeddings have %zu. Use 1 to %zu.", width, d_model,
                    d_model);
        return;
    }
    call->info->n_input_tokens = batch.layout.n_tokens;
    Results results = {0};
    const Result *all =
        results_add(run, &results, (Result){.name = "data", .shape = SHAPE(n_rows, width)});
    if (!all || !results_allocate(run, &results, call->service->limits.max_values) ||
        !run_expect_memory(run, pass_least_memory(&model->arch, 0, batch.layout.n_tokens)))
        return;
    View pooled = view_of(all->data, n_rows, width);
    pooling_embed(run, model, batch, pooled);
    report(call, pooled, batch.layout.n_tokens);
}

static const ReplyField ITEM[] = {
    {"object", "{\"const\":\"embedding\"}", "As in OpenAI's API.", .is_required = true},
    {"index", SCHEMA_TYPE("integer"), "Its place in `input`.", .is_required = true},
    {"embedding", "{\"type\":[\"array\",\"string\"],\"items\":{\"type\":\"number\"}}",
     "As `encoding_format` says.", .is_required = true},
    {0},
};

static const ReplyField USAGE[] = {
    {"prompt_tokens", SCHEMA_TYPE("integer"), "The tokens of all inputs.", .is_required = true},
    {"total_tokens", SCHEMA_TYPE("integer"), "The same.", .is_required = true},
    {0},
};

static const ReplyField REPLY[] = {
    {"object", "{\"const\":\"list\"}", "As in OpenAI's API."},
    {"model", SCHEMA_TYPE("string"), "The loaded model that answered."},
    {"data", SCHEMA_OBJECTS, "One for each input, in order.", ITEM},
    {"usage", SCHEMA_TYPE("object"), "What was read.", USAGE},
    {"truncated", SCHEMA_INTEGERS, "With `truncate`, the tokens that each input lost."},
    {0},
};

const Endpoint ENDPOINT_EMBEDDINGS = {
    .path = "/v1/embeddings",
    .operation = "embeddings",
    .summary = "Embed texts",
    .description = "OpenAI's embeddings API. Each vector is what /v1/forward returns as `pooled`.",
    .fields = FIELDS,
    .request_size = sizeof(EmbeddingsRequest),
    .example = "{\"model\":\"tiny\",\"input\":[1,2,3,4]}",
    .reply = REPLY,
    .handle = handle,
};
