/*
 * How a request wants its tokens chosen: the penalties and biases that change their scores, and
 * then the draw. Where it says nothing of a setting, the checkpoint's own stays.
 */
#pragma once

#include "api/request/call.h"
#include "core/tasks/generate/generate.h"

typedef struct {
    double temperature, top_p, min_p;
    int64_t top_k, seed;
    double repetition_penalty, presence_penalty, frequency_penalty;
    const json_t *logit_bias;
} SamplingRequest;

/* A group of all but `temperature` and `seed`, whose defaults and bounds differ by route. */
extern const Field SAMPLING_FIELDS[];

/*
 * Fills generate->sampling and ->seed, and adds to ->settings, which are the checkpoint's so far.
 * A seed that is used goes in the reply.
 */
bool sampling_resolve(Call *call, const SamplingRequest *request, Generate *generate);
