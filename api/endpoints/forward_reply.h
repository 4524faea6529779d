/* The reply of POST /v1/forward: what it says of the input, its results, and its warnings. */
#pragma once

#include "api/request/input.h"
#include "core/tasks/forward.h"

/* Before the pass: each stack's tokens, and the trace. */
void forward_describe(Call *call, const Input *const inputs[2], const Forward *forward);

/* After it. */
void forward_report(Call *call, const Forward *forward, const ForwardOutput *output);

extern const ReplyField FORWARD_REPLY[];

/* The rest is in forward_warnings.c. */

/* The fields that name activations with a `*`, and so follow `select.layers`. */
typedef struct {
    bool activations, gradients, sweep;
} LayerChoices;

void forward_warn_of_selection(Call *call, const Forward *forward, LayerChoices stars);
void forward_warn_of_prompt(Call *call, const Pooling *pooling, const Texts *texts);
void forward_warn_of_seen_labels(Document *document, const Forward *forward);
void forward_warn_of_late_edits(Document *document, Edits edits, Site last_read);
