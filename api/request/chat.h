/* `messages` in a request: OpenAI's list, checked, and rendered into text by the chat template. */
#pragma once

#include "api/request/texts.h"

typedef struct {
    const json_t *messages, *tools, *kwargs;
    int add_generation_prompt; /* or FIELD_UNSET */
    bool continue_final_message;
    /* Not fields. */
    bool omits_prompt;      /* from the reply */
    bool renames_developer; /* that role to "system", unless the template knows it */
} ChatRequest;

/* A group of `messages` and the fields that go with it. */
extern const Field CHAT_FIELDS[];

/* The row of a reply's table for what chat_resolve puts there. */
#define REPLY_PROMPT                                                                             \
    {                                                                                            \
        "prompt", "{\"anyOf\":[" SCHEMA_TYPE("string") "," SCHEMA_STRINGS "]}",                  \
            "With `messages`, what the chat template made of them. Offsets count in it. A list " \
            "if there is a list of conversations."                                               \
    }

/*
 * The request for the text that `messages` stand for, with `options` otherwise, in run->kept. Puts
 * `prompt` in the reply. NULL on failure.
 */
const TextRequest *chat_resolve(Call *call, const Model *model, const ChatRequest *request,
                                const TextRequest *options);

/* For a request without `messages`: warns of the fields that go with them. */
void chat_warn_if_idle(Call *call);
