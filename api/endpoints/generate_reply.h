/*
 * The two ways to answer a planned generation: whole, or as an event for each token. Each takes the
 * steps itself, so a stream computes no faster than its client reads.
 */
#pragma once

#include "api/endpoints/endpoint.h"
#include "core/tasks/generate/generate.h"

/* The bytes that the reply will take if every row runs to `max_new_tokens`. */
size_t generate_reply_memory(const Generate *generate);

/* Puts `results` in the reply. */
void generate_reply_whole(Call *call, const Generate *generate, Generation *generation);

/* Sends an event for each token. The first also carries what the reply holds by now. */
void generate_reply_stream(Call *call, const Generate *generate, Generation *generation);

/* A log-probability as JSON, which has no infinity. */
json_t *generate_logprob(float logprob);

/* For both, once every row has finished. In generate_warnings.c. */
void generate_warn(Call *call, const Generate *generate, const Generation *generation);

/* The fields of each. */
extern const ReplyField GENERATE_REPLY[], GENERATE_EVENT[];
