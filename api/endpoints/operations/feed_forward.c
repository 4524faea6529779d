/* POST /v1/feed-forward */
#include "api/endpoints/operations/operation.h"

typedef struct {
    Tensor input, w1, b1, w2, b2;
    int activation;
    Format format;
} FeedForwardRequest;

#define IN(member) offsetof(FeedForwardRequest, member)

static const Field FIELDS[] = {
    {"input", FIELD_TENSOR, IN(input), "(..., D): each vector is transformed by itself.",
     .is_required = true},
    {"w1", FIELD_TENSOR, IN(w1), "(F,D), as PyTorch stores a Linear's weight.",
     .is_required = true},
    {"b1", FIELD_TENSOR, IN(b1), "(F); zero unless given."},
    {"w2", FIELD_TENSOR, IN(w2), "(D,F).", .is_required = true},
    {"b2", FIELD_TENSOR, IN(b2), "(D); zero unless given."},
    {"activation", FIELD_CHOICE, IN(activation), "Between the two layers.",
     .choices = ARCH_ACTIVATION_CHOICES},
    FIELD_FORMAT(IN(format)),
    {0},
};

static bool check_shapes(Call *call, const FeedForwardRequest *request) {
    size_t d = tensor_width(&request->input), f = request->w1.shape.dims[0];
    if (request->input.shape.rank == 0)
        return tensor_refuse_shape(call->run, PATH("input"), &request->input, "a list, (..., D)");
    if (!shape_equal(&request->w1.shape, &SHAPE(f, d)))
        return tensor_refuse_shape(call->run, PATH("w1"), &request->w1,
                                   "(F,D), where D = %zu: a row for each hidden unit", d);
    if (!shape_equal(&request->w2.shape, &SHAPE(d, f)))
        return tensor_refuse_shape(call->run, PATH("w2"), &request->w2,
                                   "(D,F) = [%zu, %zu]: a row for each output", d, f);
    return operation_check_vector(call, "b1", &request->b1, f, "one for each row of `w1`") &&
           operation_check_vector(call, "b2", &request->b2, d, "one for each row of `w2`");
}

static void handle(Call *call, void *fields) {
    const FeedForwardRequest *request = fields;
    Run *run = call->run;
    if (!check_shapes(call, request))
        return;
    Shape shape = request->input.shape;
    Results results = {0};
    const Result *output = operation_plan(call, &results, "output", shape);
    shape.dims[shape.rank - 1] = request->w1.shape.dims[0];
    const Result *hidden = operation_plan(call, &results, "hidden", shape);
    if (!operation_start(call, &request->format, &results))
        return;
    Linear up = linear_from(run, tensor_view(&request->w1), request->b1.data);
    Linear down = linear_from(run, tensor_view(&request->w2), request->b2.data);
    View units = op_linear_fused(run, &up, tensor_view(&request->input),
                                 ARCH_CHOSEN_ACTIVATIONS[request->activation], (View){0});
    operation_fill(call, hidden, units);
    operation_fill(call, output, op_linear(run, &down, units));
    document_put_results(call->document, &results);
}

static const ReplyField REPLY[] = {
    {"output", SCHEMA_TENSOR, "Shaped as `input`."},
    {"hidden", SCHEMA_TENSOR, "(..., F): after the activation."},
    {0},
};

const Endpoint ENDPOINT_FEED_FORWARD = {
    .path = "/v1/feed-forward",
    .operation = "feedForward",
    .summary = "The feed-forward sublayer",
    .description = "activation(x w1^T + b1) w2^T + b2.",
    .fields = FIELDS,
    .request_size = sizeof(FeedForwardRequest),
    .example = "{\"input\":[[1,-2]],\"w1\":[[1,0],[0,1],[1,1]],\"w2\":[[1,1,1],[0,1,0]]}",
    .reply = REPLY,
    .handle = handle,
};
