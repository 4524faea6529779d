/* The fields `gradients` and `sweep`, and what contributions need of the rest of a request. */
#pragma once

#include "api/request/edits.h"
#include "core/tasks/forward.h"

typedef struct {
    EditRequest edit;
    unsigned over;
    int method;
} SweepRequest;

extern const Field SWEEP_FIELDS[];

/* Each needs the Forward's sides and edits in place. */
bool circuits_resolve_gradients(Call *call, Texts names, Forward *forward);
bool circuits_resolve_sweep(Call *call, const SweepRequest *request, Forward *forward);
bool circuits_check_contributions(Call *call, const Forward *forward);

/* Of the reply's `contributions`. */
extern const ReplyField CONTRIBUTIONS_REPLY[];
