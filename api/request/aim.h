/* The part of `attribute` that names the score: its position, and its ids, as numbers or as text.
 */
#pragma once

#include "api/request/call.h"
#include "core/tasks/circuits/score.h"

typedef struct {
    Indices positions;
    const json_t *id, *versus;
    int of;
} AimRequest;

/* A group. */
extern const Field AIM_FIELDS[];

/* For a request that needs no score: what the table of fields cannot check. */
bool aim_check_types(Run *run, const AimRequest *request);

/* Sets forward->scoring. `asker` is a result or a field that needs it, for messages. */
bool aim_resolve(Call *call, const AimRequest *request, const char *asker, Forward *forward);
