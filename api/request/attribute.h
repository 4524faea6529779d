/*
 * The `attribute` field of /v1/forward, which names the score and says how `attribution` explains
 * it, and the reply's `attributed`, which says what was explained and how well.
 */
#pragma once

#include "api/request/aim.h"
#include "core/tasks/attribution/attribution.h"

typedef struct {
    AimRequest aim;
    int method;
    int64_t baseline_id, steps;
    double tolerance;
} AttributeRequest;

extern const Field ATTRIBUTE_FIELDS[];

/* Sets forward->scoring and attribution, if needed. The sides and gradients must be in place. */
bool attribute_resolve(Call *call, const AttributeRequest *request, Forward *forward);

/* Says what was explained in each row, and warns of an integral that missed its tolerance. */
void attribute_report(Call *call, const Forward *forward, const ForwardOutput *output);

/* Of an item of `attributed`. */
extern const ReplyField ATTRIBUTED_REPLY[];
