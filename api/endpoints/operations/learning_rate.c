/* POST /v1/learning-rate */
#include "api/endpoints/operations/operation.h"
#include "core/train/schedule.h"

typedef struct {
    Indices steps;
    int64_t d_model, warmup;
    Format format;
} RateRequest;

#define IN(member) offsetof(RateRequest, member)

static const Field FIELDS[] = {
    {"steps", FIELD_INTEGERS, IN(steps), "The steps to give the rate at, counting from 1.",
     .min = 1, .max = 1e15, .is_required = true},
    {"d_model", FIELD_INTEGER, IN(d_model), "The model's width.", .initial = 512, .min = 1,
     .max = FIELD_LARGE},
    {"warmup", FIELD_INTEGER, IN(warmup), "The step at which the rate peaks.", .initial = 4000,
     .min = 1, .max = FIELD_LARGE},
    FIELD_FORMAT(IN(format)),
    {0},
};

static void handle(Call *call, void *fields) {
    const RateRequest *request = fields;
    Results results = {0};
    const Result *output = operation_plan(call, &results, "output", SHAPE(request->steps.count));
    if (!operation_start(call, &request->format, &results))
        return;
    double warmup = (double)request->warmup;
    double peak = schedule_paper_peak((double)request->d_model, warmup);
    for (size_t i = 0; i < request->steps.count && run_continue_at(call->run, i); i++)
        ((float *)output->data)[i] =
            (float)schedule_rate((double)request->steps.items[i], warmup, peak);
    document_put_results(call->document, &results);
}

static const ReplyField REPLY[] = {{"output", SCHEMA_TENSOR, "The rate at each step."}, {0}};

const Endpoint ENDPOINT_LEARNING_RATE = {
    .path = "/v1/learning-rate",
    .operation = "learningRate",
    .summary = "The warm-up schedule",
    .description = "d_model^-0.5 * min(step^-0.5, step * warmup^-1.5).",
    .fields = FIELDS,
    .request_size = sizeof(RateRequest),
    .example = "{\"steps\":[1,4000,16000]}",
    .reply = REPLY,
    .handle = handle,
};
