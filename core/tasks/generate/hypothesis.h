/*
 * A hypothesis is the tokens generated so far: its last token, and a pointer to the hypothesis that
 * it extends. None ever changes, so beams share their common past, and the winner's tokens and
 * attention history are found by walking back from its end.
 */
#pragma once

#include "core/base/view.h"
#include "core/tasks/generate/detokenizer.h"
#include "core/tasks/generate/sample.h"

typedef enum { FINISH_NONE, FINISH_EOS, FINISH_LENGTH, FINISH_STOP } Finish;

/* Where a new token looked: at the tokens before it, or at the source. */
typedef enum { SELF_ATTENTION, CROSS_ATTENTION, N_ATTENTION_TYPES } AttentionType;

/* What one pass says about a sequence's next token. */
typedef struct {
    View attention[N_ATTENTION_TYPES]; /* (layers * heads, keys) of its last query, in run->kept; or
                                          empty */
    const float *logits;
    float log_total;                  /* of their exponentials; 0 if nothing needs it */
    const TokenLogprob *alternatives; /* the likeliest tokens, if any are wanted */
} NextToken;

typedef struct Hypothesis {
    const struct Hypothesis *previous; /* NULL in the first, which stands for the prompt */
    size_t n_tokens;                   /* new ones, this one included */
    int32_t token;
    float logprob;                     /* the model's own, before any rule or temperature */
    View attention[N_ATTENTION_TYPES]; /* in a stream, only the newest one's is still there */
    Detokenized text;
    Finish finish;
    const TokenLogprob *alternatives; /* to this token, which may be among them */
} Hypothesis;

/* What ends a hypothesis. */
typedef struct {
    Ids ends;
    size_t max_new_tokens;
    Detokenizer detokenizer;
} Stopping;

/* Both are in run->kept, or NULL on failure. */
const Hypothesis *hypothesis_start(Run *run, const Stopping *stopping, Ids prompt);
const Hypothesis *hypothesis_extend(Run *run, const Stopping *stopping, const Hypothesis *last,
                                    const NextToken *next, int32_t token);

/* Writes the last->n_tokens new tokens, in order. */
void hypothesis_tokens(const Hypothesis *last, int32_t *tokens);

/* The hypothesis after each of those, in run->scratch; NULL on failure. */
const Hypothesis **hypothesis_steps(Run *run, const Hypothesis *last);

/* All the text, in run->scratch. `data` is NULL on failure. */
Text hypothesis_text(Run *run, const Hypothesis *last);
