/*
 * The checkpoint's rules on which token may come next: penalties, bans and forced tokens. They
 * apply in transformers' order, since another would choose other tokens.
 */
#pragma once

#include "core/base/run.h"
#include "core/model/generation.h"

/* A sequence so far: its prompt or start token, then the new tokens. */
typedef struct {
    Ids ids; /* NO_ID where the prompt was embeddings */
    size_t n_new;
    bool is_last; /* the next token is the last that there is room for */
} Prefix;

/* Changes the next token's `scores`, one for each id. A banned one becomes -inf. */
void logits_process(Run *run, const GenerationSettings *settings, Prefix prefix, float *scores,
                    size_t n_scores);
