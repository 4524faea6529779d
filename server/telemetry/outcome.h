/* What the log and the metrics learn of a request. None of it is the user's free text. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    const char *id, *client;
    const char *method;             /* a standard one, or "OTHER" */
    const char *route;              /* a static pattern, or "other" */
    int status;                     /* 408: we cut off a slow client. 499: the client left. */
    const char *error_code, *model; /* may be NULL; they live as long as the server */
    bool has_queued;                /* it stood in line for a permit, if only for no time */
    double seconds, queue_seconds;
    size_t n_received, n_sent; /* bytes of the bodies */
    size_t n_input_tokens, n_cached_tokens, n_generated_tokens;
} Outcome;
