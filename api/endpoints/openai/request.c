#include "api/endpoints/openai/request.h"

#include "api/request/model_choice.h"
#include "api/request/xl_memory.h"
#include "core/io/json_value.h"

#define IN(member) offsetof(OpenAiRequest, member)

/* The largest double that an int64_t holds. */
#define MOST_SEED 0x1.fffffffffffffp62

static const Field STREAM_OPTIONS[] = {
    {"include_usage", FIELD_BOOL, offsetof(StreamOptions, include_usage),
     "Adds a last chunk with `usage` and no choices."},
    {"include_obfuscation", FIELD_BOOL, offsetof(StreamOptions, include_obfuscation),
     "Chunks are never padded, and asking for it earns a warning."},
    {0},
};

static const char NO_BEAMS[] = "is not offered here. /v1/generate has `beams`.";

const Field OPENAI_FIELDS[] = {
    FIELD_MODEL_NAME(IN(model)),
    {"temperature", FIELD_NUMBER, IN(generation.sampling.temperature),
     "0 takes the likeliest token. Above 0, divides the logits and samples.", .initial = 1,
     .max = 2},
    {"seed", FIELD_INTEGER, IN(generation.sampling.seed),
     "Makes sampling repeatable. Without it one is drawn.", .initial = FIELD_UNSET,
     .min = -MOST_SEED, .max = MOST_SEED},
    {"n", FIELD_INTEGER, IN(generation.n_copies), "How many choices to make for each prompt.",
     .initial = 1, .min = 1, .max = 128},
    {"stop", FIELD_TEXTS, IN(generation.stop),
     "A choice ends when its text holds one of these, which is cut off.", .may_be_empty = true},
    {NULL, FIELD_GROUP, IN(generation), .fields = GENERATION_FIELDS},
    {"stream_options", FIELD_OBJECT, IN(stream_options), "What a stream holds besides its choices.",
     .fields = STREAM_OPTIONS},
    FIELD_OFFSET_UNIT(IN(input.text.offset_unit)),
    FIELD_UNUSED("user", SCHEMA_TYPE("string")),
    {"max_new_tokens", FIELD_MISTAKE, 0, "is called `max_tokens` here."},
    {"extra_body", FIELD_MISTAKE, 0,
     "is an argument of OpenAI's Python client. Put its fields beside the others."},
    {"activations", FIELD_MISTAKE, 0, "is not offered. Send the finished text to /v1/forward."},
    {"beams", FIELD_MISTAKE, 0, NO_BEAMS},
    {"use_beam_search", FIELD_MISTAKE, 0, NO_BEAMS},
    {0},
};

static bool is_listed(const json_t *value, const char *enum_schema) {
    json_t *schema = json_loads(enum_schema, 0, NULL);
    const json_t *values = json_object_get(schema, "enum");
    bool found = false;
    for (size_t i = 0; i < json_array_size(values); i++)
        found |= json_equal(value, json_array_get(values, i));
    json_decref(schema);
    return found;
}

bool openai_check_unbuilt(Call *call, const Field *unbuilt) {
    for (const Field *field = unbuilt; field->type != FIELD_END; field++) {
        const json_t *value = json_value_member(call->body, field->name);
        if (value && !is_listed(value, field->schema) && document_is_whole(call->document))
            return field_refuse(call->run, PATH(field->name), "unsupported_field",
                                "asks for what attnd does not do. %s", field->doc);
    }
    return run_ok(call->run);
}

bool openai_resolve(Call *call, OpenAiRequest *request, Generate *generate, Input *input) {
    GenerationRequest *generation = &request->generation;
    if (generation->format.encoding == ENCODING_SAFETENSORS)
        return field_refuse(call->run, PATH("encoding"), "unsupported_field",
                            "is a file, and OpenAI's clients read JSON. Use \"base64\".");
    /* A choice has every token's logprobs, whatever `select` says, so they are no result here. */
    bool wants_logprobs = generation->wanted & RETURN_LOGPROBS;
    generation->wanted &= ~(unsigned)RETURN_LOGPROBS;
    size_t n_alternatives = (size_t)generation->top_logprobs;
    generation->top_logprobs = 0;
    generation->beams = 1;
    XlMemoryRequest memory;
    fields_set_defaults(XL_MEMORY_FIELDS, &memory);

    const Model *model =
        generation_check(call, generation) ? model_choose_loaded(call, request->model) : NULL;
    if (!model || !generation_describe(call, generation, model, generate) ||
        !model_tokenizer(call, model, arch_last_stack(&model->arch), "model"))
        return false;
    generate->wants_logprobs = wants_logprobs;
    generate->n_alternatives = size_min(n_alternatives, model->arch.head.n_outputs);
    call_warn_if_idle(call, "stream_options", generation->stream, "`stream`");
    if (generation->stream && request->stream_options.include_obfuscation)
        document_warn(call->document,
                      "`stream_options.include_obfuscation` has no effect: chunks are not padded.");
    return prompt_resolve(call, &request->input, generation, generate, input) &&
           xl_memory_resolve(call, &model->arch, &memory, &generate->prompt);
}
