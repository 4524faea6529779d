/*
 * OpenAI's two routes that generate are translations onto the one generator: a request becomes
 * what /v1/generate would have checked, and its rows become `choices`.
 *
 * Every field of OpenAI's is applied, or cannot change the text and is accepted, or is refused by
 * name. A field of the last kind is still accepted with a value that asks for nothing.
 */
#pragma once

#include "api/request/prompt.h"

typedef struct {
    bool include_usage, include_obfuscation;
} StreamOptions;

typedef struct {
    const char *model;
    InputRequest input;
    GenerationRequest generation;
    StreamOptions stream_options;
    const json_t *unread; /* where the fields go that change nothing */
} OpenAiRequest;

/* A group of the fields that both routes have. A route's own request starts with that struct. */
extern const Field OPENAI_FIELDS[];

/* The row of a field that cannot change the text. */
#define FIELD_UNUSED(name, type_schema)                                             \
    {                                                                               \
        name, FIELD_ANY, offsetof(OpenAiRequest, unread),                           \
            "Accepted for OpenAI's clients, and not used.", .schema = (type_schema) \
    }

/* The row of a field that is not built. `idle` lists, as JSON, the values that ask for nothing. */
#define FIELD_UNBUILT(name, idle, advice) \
    { name, FIELD_ANY, offsetof(OpenAiRequest, unread), advice, .schema = "{\"enum\":[" idle "]}" }

/* Refuses a request that asks for something through a table of such rows. */
bool openai_check_unbuilt(Call *call, const Field *unbuilt);

/*
 * Chooses the model and checks the request into a Generate, up to and including its prompt.
 * `request->generation` has its limit and its `top_logprobs`, and asks for logprobs in `wanted`.
 */
bool openai_resolve(Call *call, OpenAiRequest *request, Generate *generate, Input *input);
