/* POST /v1/positional-encoding */
#include "api/endpoints/operations/operation.h"

typedef struct {
    int64_t length, d_model, offset;
    double base;
    Format format;
} EncodingRequest;

#define IN(member) offsetof(EncodingRequest, member)

static const Field FIELDS[] = {
    {"length", FIELD_INTEGER, IN(length), "How many positions.", .min = 1, .max = 1e9,
     .is_required = true},
    {"d_model", FIELD_INTEGER, IN(d_model), "The width; it may be odd.", .min = 1,
     .max = FIELD_LARGE, .is_required = true},
    {"offset", FIELD_INTEGER, IN(offset), "The first position.", .initial = 0, .max = 1e9},
    {"base", FIELD_NUMBER, IN(base),
     "Columns 2i and 2i + 1 turn by position / base^(2i / d_model).", .initial = 10000,
     .min = 1e-30, .max = 1e30},
    FIELD_FORMAT(IN(format)),
    {0},
};

static void handle(Call *call, void *fields) {
    const EncodingRequest *request = fields;
    size_t length = (size_t)request->length, d_model = (size_t)request->d_model;
    Results results = {0};
    const Result *output = operation_plan(call, &results, "output", SHAPE(length, d_model));
    if (!call_check_tokens(call, "length", length) ||
        !operation_start(call, &request->format, &results))
        return;
    int32_t *positions = ARENA_NEW(&call->run->scratch, int32_t, length);
    for (size_t i = 0; positions && i < length; i++)
        positions[i] = (int32_t)(request->offset + (int64_t)i);
    op_write_sinusoid(call->run, (Sinusoid){request->base}, positions,
                      view_of(output->data, length, d_model));
    document_put_results(call->document, &results);
}

static const ReplyField REPLY[] = {
    {"output", SCHEMA_TENSOR, "(length, d_model): sines in even columns, cosines in odd ones."},
    {0},
};

const Endpoint ENDPOINT_POSITIONAL_ENCODING = {
    .path = "/v1/positional-encoding",
    .operation = "positionalEncoding",
    .summary = "Sinusoidal positions",
    .description = "The table that the 2017 Transformer adds to its embeddings.",
    .fields = FIELDS,
    .request_size = sizeof(EncodingRequest),
    .example = "{\"length\":4,\"d_model\":8}",
    .reply = REPLY,
    .handle = handle,
};
