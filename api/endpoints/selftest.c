/*
 * GET /health and POST /v1/selftest. Both run a real pass and check its masks, so that a build or a
 * processor that computes wrongly is taken out of service.
 */
#include "core/tasks/selftest.h"
#include "api/endpoints/endpoint.h"
#include "api/request/model_choice.h"

static json_t *list_floats(Document *document, const float *values, size_t n) {
    json_t *list = json_array();
    for (size_t i = 0; i < n; i++)
        document_append(document, list, isfinite(values[i]) ? json_real(values[i]) : json_null());
    return list;
}

static void test_model(Call *call, const Model *model) {
    Document *document = call->document;
    Selftest test;
    if (!model || !selftest_run(call->run, model, &test))
        return;
    call->info->status = test.passed ? 200 : 503;
    document_put(document, "status", json_string(test.passed ? "ok" : "failed"));
    json_t *report = document_put(document, "selftest", json_pack("{s:b}", "passed", test.passed));
    if (test.position_0)
        document_set(document, report, "position_0",
                     list_floats(document, test.position_0, arch_d_positions(&model->arch)));
    document_set(document, report, "input_shape", document_shape(document, &test.input_shape));
    document_set(document, report, "output_shape", document_shape(document, &test.output_shape));
    document_set(document, report, "attention_shape",
                 document_shape(document, &test.attention_shape));
    document_set(document, report, "row_sums",
                 list_floats(document, test.row_sums, SELFTEST_TOKENS));
    document_set(document, report, "future_attention",
                 isfinite(test.future_attention) ? json_real(test.future_attention) : json_null());
    for (size_t i = 0; i < N_CHECKS; i++)
        if (!test.is_skipped[i])
            document_set(document, report, SELFTEST_CHECK_NAMES[i], json_boolean(test.holds[i]));
}

static void handle_health(Call *call, void *fields) {
    (void)fields;
    test_model(call, call->service->tiny.model);
}

static void handle_selftest(Call *call, void *fields) {
    test_model(call, model_choose_loaded(call, *(const char **)fields));
}

static const Field FIELDS[] = {FIELD_MODEL_NAME(0), {0}};

#define NUMBERS SCHEMA_LIST(SCHEMA_NULLABLE("number"))

static const ReplyField REPORT[] = {
    {"passed", SCHEMA_TYPE("boolean"), "Whether every check holds.", .is_required = true},
    {"position_0", NUMBERS, "What is added to the first token for its position, if anything is."},
    {"input_shape", SCHEMA_INTEGERS, "(1,4,D): the test reads the tokens 1, 2, 3 and 4."},
    {"output_shape", SCHEMA_INTEGERS, "That of their output."},
    {"attention_shape", SCHEMA_INTEGERS, "(1,H,4,4), of one layer."},
    {"row_sums", NUMBERS, "Of the first head's weights under the causal mask."},
    {"future_attention", SCHEMA_NULLABLE("number"), "All the weight on later tokens under it."},
    {0},
};

static const ReplyField REPLY[] = {
    {"status", "{\"enum\":[\"ok\",\"failed\"]}", "`failed` comes with status 503."},
    {"selftest", SCHEMA_MAP(SCHEMA_TYPE("boolean")),
     "What was measured, and a boolean for each check.", REPORT},
    {0},
};

static const ReplyField REPLY_WITH_MODEL[] = {
    {"model", SCHEMA_TYPE("string"), "The model that was tested."},
    REPLY_PRECISION,
    {.fields = REPLY},
    {0},
};

const Endpoint ENDPOINT_HEALTH = {
    .path = "/health",
    .operation = "health",
    .summary = "The mask self-test",
    .description =
        "Runs `tiny` through the serving code with and without masks, on every call. 503, with the "
        "same body, if a check fails.",
    .reply = REPLY,
    .is_selftest = true,
    .is_open = true,
    .is_instant = true,
    .handle = handle_health,
};

const Endpoint ENDPOINT_SELFTEST = {
    .path = "/v1/selftest",
    .operation = "selftest",
    .summary = "The mask self-test on any model",
    .description = "The checks of /health, on the last stack of a loaded model.",
    .fields = FIELDS,
    .request_size = sizeof(const char *),
    .example = "{\"model\":\"tiny\"}",
    .reply = REPLY_WITH_MODEL,
    .is_selftest = true,
    .handle = handle_selftest,
};
