/*
 * `word_logprobs`, `entities`, `answers` and `stride` in /v1/forward: the results that are
 * stretches of the text. This checks what goes with them, and writes them in the reply.
 */
#pragma once

#include "api/request/input.h"
#include "core/tasks/forward.h"

typedef struct {
    int64_t stride; /* or FIELD_UNSET */
} SpansRequest;

/* A group of that one field. */
extern const Field SPANS_FIELDS[];

/* Once the results are chosen, and before the text is read, which a stride lets be long. */
bool spans_check(Call *call, const SpansRequest *request, const Forward *forward,
                 TextRequest *text);

/* Once the Forward is whole. */
bool spans_check_edits(Run *run, const SpansRequest *request, const Forward *forward);

/*
 * Computes those that are wanted, of the last stack's text, and puts them in the reply. Returns
 * whether some query saw no key.
 */
bool spans_answer(Call *call, const SpansRequest *request, const Forward *forward,
                  const Tokenized *text);

extern const ReplyField SPANS_REPLY[];
