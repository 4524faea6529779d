/* POST /v1/layer-norm */
#include "api/endpoints/operations/operation.h"

typedef struct {
    Tensor input, weight, bias;
    double eps;
    Format format;
} NormRequest;

#define IN(member) offsetof(NormRequest, member)

static const Field FIELDS[] = {
    {"input", FIELD_TENSOR, IN(input), "(..., D): each vector along the last axis is normalised.",
     .is_required = true},
    {"weight", FIELD_TENSOR, IN(weight), "(D): multiplies the result."},
    {"bias", FIELD_TENSOR, IN(bias), "(D): is added after that."},
    {"eps", FIELD_NUMBER, IN(eps), "Added to the variance.", .initial = 1e-5, .max = 1e30},
    FIELD_FORMAT(IN(format)),
    {"gamma", FIELD_MISTAKE, 0, "is called `weight` here."},
    {"beta", FIELD_MISTAKE, 0, "is called `bias` here."},
    {0},
};

static void handle(Call *call, void *fields) {
    const NormRequest *request = fields;
    size_t d = tensor_width(&request->input);
    if (request->input.shape.rank == 0)
        tensor_record_shape(call->run, PATH("input"), &request->input, "a list, (..., D)");
    operation_check_vector(call, "weight", &request->weight, d, "the width of `input`");
    operation_check_vector(call, "bias", &request->bias, d, "the width of `input`");
    Results results = {0};
    const Result *output = operation_plan(call, &results, "output", request->input.shape);
    if (!operation_start(call, &request->format, &results))
        return;
    Norm norm = {NORM_LAYER, (float)request->eps, request->weight.data, request->bias.data};
    operation_fill(call, output, op_norm(call->run, &norm, tensor_view(&request->input)));
    document_put_results(call->document, &results);
}

static const ReplyField REPLY[] = {{"output", SCHEMA_TENSOR, "Shaped as `input`."}, {0}};

const Endpoint ENDPOINT_LAYER_NORM = {
    .path = "/v1/layer-norm",
    .operation = "layerNorm",
    .summary = "LayerNorm",
    .description = "(x - mean) / sqrt(variance + eps) * weight + bias.",
    .fields = FIELDS,
    .request_size = sizeof(NormRequest),
    .example = "{\"input\":[[1,2,3,4]]}",
    .reply = REPLY,
    .handle = handle,
};
