/*
 * A generation as OpenAI's `choices`, whole or in chunks. The two routes differ only in how a
 * choice holds its text and its log-probabilities.
 */
#pragma once

#include "api/endpoints/generate_reply.h"
#include "api/endpoints/openai/request.h"

/* What one choice says. A whole one has its opening and every step; a chunk has one of those. */
typedef struct {
    const Generate *generate;
    size_t row;
    bool has_opening; /* what comes before the new tokens: a role, or the prompt */
    const Hypothesis *const *steps;
    size_t n_steps;
    Text text; /* that those steps add */
} Saying;

typedef struct {
    const char *id_prefix, *object, *chunk_object;
    bool has_opening;
    /* Sets the choice's text and its `logprobs`. */
    void (*write)(Call *call, void *context, const Saying *saying, json_t *choice);
    void *context; /* in run->kept */
} ChoiceForm;

/* Checks what is left to check after openai_resolve, plans the generation, and answers. */
void choices_answer(Call *call, const OpenAiRequest *request, Generate *generate, ChoiceForm form);

/* Groups for the routes' tables: what stands beside `choices`, and what every choice has. */
extern const ReplyField OPENAI_REPLY[], OPENAI_CHOICE[];
