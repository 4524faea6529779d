/*
 * POST /v1/generate: checks a request into a Generate, and plans it. generate_reply.c takes the
 * steps.
 */
#include "api/endpoints/generate_reply.h"
#include "api/request/generation.h"
#include "api/request/model_choice.h"
#include "api/request/prompt.h"
#include "api/request/xl_memory.h"

typedef struct {
    ModelChoice model;
    InputRequest input;
    XlMemoryRequest memory;
    GenerationRequest generation;
} GenerateRequest;

#define IN(member) offsetof(GenerateRequest, member)

static const char NO_TARGET[] =
    "is not offered: the decoder begins with its start token. To score a target, use /v1/forward.";

static const Field FIELDS[] = {
    {NULL, FIELD_GROUP, IN(model), .fields = MODEL_CHOICE_FIELDS},
    {NULL, FIELD_GROUP, IN(input), .fields = INPUT_FIELDS},
    {NULL, FIELD_GROUP, IN(memory), .fields = XL_MEMORY_FIELDS},
    {"max_new_tokens", FIELD_INTEGER, IN(generation.max_new_tokens),
     "The most tokens to add to a row.", .initial = 32, .min = 1, .max = FIELD_LARGE},
    {"temperature", FIELD_NUMBER, IN(generation.sampling.temperature),
     "0 takes the likeliest token. Above 0, divides the logits and samples.", .initial = 0,
     .max = 1000},
    {"seed", FIELD_INTEGER, IN(generation.sampling.seed),
     "Makes sampling repeatable. Without it one is drawn.", .initial = FIELD_UNSET,
     .max = UINT32_MAX},
    {"beams", FIELD_INTEGER, IN(generation.beams), "Above 1, the width of a beam search.",
     .initial = 1, .min = 1, .max = FIELD_LARGE},
    {"length_penalty", FIELD_NUMBER, IN(generation.length_penalty),
     "A beam's log-probability is divided by its length to this power.", .initial = 1, .min = -10,
     .max = 10},
    {"stop", FIELD_TEXTS, IN(generation.stop),
     "A row ends when its text holds one of these, which is cut off."},
    {"top_logprobs", FIELD_INTEGER, IN(generation.top_logprobs),
     "Gives this many of the likeliest tokens at each step, with their log-probabilities.",
     .initial = 0, .max = 100},
    {NULL, FIELD_GROUP, IN(generation), .fields = GENERATION_FIELDS},
    {"prompt", FIELD_MISTAKE, 0, "is called `text` here, or `tokens` for ids."},
    {"max_tokens", FIELD_MISTAKE, 0, "is called `max_new_tokens` here."},
    {"max_length", FIELD_MISTAKE, 0,
     "is not offered. Use `max_new_tokens`, which leaves out the prompt."},
    {"stop_strings", FIELD_MISTAKE, 0, "is called `stop` here."},
    {"activations", FIELD_MISTAKE, 0, "is not offered. Send the finished tokens to /v1/forward."},
    {"target_tokens", FIELD_MISTAKE, 0, NO_TARGET},
    {"target_text", FIELD_MISTAKE, 0, NO_TARGET},
    {"min_new_tokens", FIELD_MISTAKE, 0,
     "is not a request's to set. Put it in the model's generation_config.json."},
    {"num_return_sequences", FIELD_MISTAKE, 0,
     "is not offered. To draw several, send the prompt as several rows."},
    {"num_beams", FIELD_MISTAKE, 0, "is called `beams` here."},
    {"sequence_bias", FIELD_MISTAKE, 0, "is not offered. `logit_bias` biases single tokens."},
    {"do_sample", FIELD_MISTAKE, 0, "is not needed: a `temperature` above 0 samples."},
    {0},
};

static void handle(Call *call, void *fields) {
    GenerateRequest *request = fields;
    request->generation.limit_name = "max_new_tokens";
    const Model *model =
        generation_check(call, &request->generation) ? model_choose(call, &request->model) : NULL;
    Generate generate;
    if (!model || !xl_memory_check(call, &model->arch, &request->memory) ||
        !generation_describe(call, &request->generation, model, &generate) ||
        !prompt_resolve(call, &request->input, &request->generation, &generate, &(Input){0}) ||
        !xl_memory_resolve(call, &model->arch, &request->memory, &generate.prompt) ||
        !generation_resolve(call, &request->generation, &generate) ||
        !generation_check_values(call, &generate))
        return;
    Generation *generation = generate_plan(call->run, &generate);
    if (generation && model_choice_build(call, &request->model, model,
                                         size_add(generate_memory(generation),
                                                  generate_reply_memory(&generate, false))))
        (generate.is_stream ? generate_reply_stream : generate_reply_whole)(call, &generate,
                                                                            generation);
}

const Endpoint ENDPOINT_GENERATE = {
    .path = "/v1/generate",
    .operation = "generate",
    .summary = "Generate tokens",
    .description = "Continues a prompt, or answers a source, greedily, by sampling or by beam "
                   "search, with the "
                   "attention behind each new token.",
    .fields = FIELDS,
    .request_size = sizeof(GenerateRequest),
    .example =
        "{\"config\":{\"architecture\":\"decoder\"},\"tokens\":[1,2,3],\"max_new_tokens\":4}",
    .reply = GENERATE_REPLY,
    .event = GENERATE_EVENT,
    .handle = handle,
};
