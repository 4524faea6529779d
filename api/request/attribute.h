/*
 * The `attribute` field of /v1/forward, which says which logit to explain by its gradients, and the
 * reply's `attributed`, which says what was explained and how well.
 */
#pragma once

#include "api/request/call.h"
#include "core/tasks/attribution/attribution.h"

typedef struct {
    int method;
    int64_t position, id, baseline_id, steps;
    double tolerance;
} AttributeRequest;

extern const Field ATTRIBUTE_FIELDS[];

/* Sets forward->attribution if that result is wanted. The sides and the edits must be in place. */
bool attribute_resolve(Call *call, const AttributeRequest *request, Forward *forward);

/* Says what was explained in each row, and warns of an integral that missed its tolerance. */
void attribute_report(Call *call, const Forward *forward, const Attributed *rows);

/* Of an item of `attributed`. */
extern const ReplyField ATTRIBUTED_REPLY[];
