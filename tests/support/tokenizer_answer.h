/* A tokenizer's work as JSON, to be compared with what tests/tokenizers/reference.py gives. */
#pragma once

#include <jansson.h>

#include "core/text/tokenizer.h"

/*
 * {"text", "pair", "special", "target", "max_tokens"} is encoded, and {"ids"} decoded.
 * A failure gives {"error"}. The caller releases the answer.
 */
json_t *tokenizer_answer(const Tokenizer *tokenizer, const json_t *question);
