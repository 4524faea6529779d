/*
 * The two ways to answer a planned generation: whole, or as an event for each token. Each takes the
 * steps itself, so a stream computes no faster than its client reads.
 */
#pragma once

#include "api/endpoints/endpoint.h"
#include "core/tasks/generate/generate.h"

/*
 * The bytes that a reply will take if every row runs to `max_new_tokens`. With `lists_logprobs`,
 * each token's is an object of its own, as in OpenAI's replies.
 */
size_t generate_reply_memory(const Generate *generate, bool lists_logprobs);

/* Puts `results` in the reply. */
void generate_reply_whole(Call *call, const Generate *generate, Generation *generation);

/* Sends an event for each token. The first also carries what the reply holds by now. */
void generate_reply_stream(Call *call, const Generate *generate, Generation *generation);

/* A generation's tokens one at a time, a step's in the order of rows. Start from the first two. */
typedef struct {
    Generation *generation;
    size_t n_rows;
    size_t row; /* of the last token that was given */
    size_t n_steps, n_finished;
} TokenStream;

/* The next token, taking a step if need be. NULL after the last, and on failure. */
const Hypothesis *token_stream_next(Run *run, TokenStream *stream);

static inline bool token_stream_has_ended(const TokenStream *stream) {
    return stream->n_finished == stream->n_rows;
}

/*
 * Sets a row's attention in `object`, with the tokens that label its rows and columns. `path` leads
 * there from the top of the reply, as "results.0." does. Returns all of the row's results.
 */
const RowResults *generate_set_attention(Call *call, const Generate *generate,
                                         const Generation *generation, size_t row, const char *path,
                                         json_t *object);
extern const ReplyField GENERATE_ATTENTION[]; /* what that sets, as a group */

/* A log-probability as JSON, which has no infinity. */
json_t *generate_logprob(float logprob);

/* For both, once every row has finished. In generate_warnings.c. */
void generate_warn(Call *call, const Generate *generate, const Generation *generation);

/*
 * OpenAI's `usage`, once call->info has counted every new token. The log learns of the hits here.
 * A prompt that stands in `n_copies` rows counts once.
 */
json_t *generate_usage(Call *call, const Generate *generate, const Generation *generation,
                       size_t n_copies);

/* The fields of each. */
extern const ReplyField GENERATE_REPLY[], GENERATE_EVENT[], GENERATE_USAGE[];
