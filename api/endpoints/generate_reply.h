/*
 * The two ways to answer a planned generation: whole, or as an event for each token. Each takes the
 * steps itself, so a stream computes no faster than its client reads.
 */
#pragma once

#include "api/endpoints/endpoint.h"
#include "core/tasks/generate/generate.h"

/* Puts `results` in the reply. */
void generate_reply_whole(Call *call, const Generate *generate, Generation *generation);

/* Sends an event for each token. The first also carries what the reply holds by now. */
void generate_reply_stream(Call *call, const Generate *generate, Generation *generation);

/* The fields of each. */
extern const ReplyField GENERATE_REPLY[], GENERATE_EVENT[];
