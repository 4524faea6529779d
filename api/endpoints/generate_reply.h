/* The two ways to answer a planned generation. Each does the work, too. */
#pragma once

#include "api/endpoints/endpoint.h"
#include "core/tasks/generate/generate.h"

/* Puts `results` in the reply. */
void generate_reply_whole(Call *call, const Generate *generate, Generation *generation);

/* Sends an event for each token. The first also carries what the reply holds by now. */
void generate_reply_stream(Call *call, const Generate *generate, Generation *generation);

/* The fields of each. */
extern const ReplyField GENERATE_REPLY[], GENERATE_EVENT[];
