/* A request as its endpoint sees it: the run, the parsed body, and the reply that is being built.
 */
#pragma once

#include "api/response/schema.h"
#include "api/service.h"

typedef struct Call Call;

/*
 * Fills call->document with the next server-sent event, or returns false when there are no more.
 * What it allocates in run->scratch lasts until the event has been sent.
 */
typedef bool EventSource(Call *call, void *context);

/* One request being served. */
struct Call {
    Run *run;
    const Service *service;
    const json_t *body;    /* NULL for a GET */
    const char *path_tail; /* what stands for {name} in the path */
    Document *document;
    ReplyInfo *info;
    size_t n_rows_promised; /* that the route takes whatever --max-batch is, in several batches */
    EventSource *events;    /* a handler sets these two to answer with events instead */
    void *events_context;
    json_t *preamble; /* while events are sent: what the handler had put in the document */
};

/* Whether the request has this top-level field, and not as null. */
bool call_has(const Call *call, const char *key);

/* Warns that a field that was given has no effect, unless `has_effect`. */
void call_warn_if_idle(Call *call, const char *key, bool has_effect, const char *needs);

/* Each refuses what is past one of the server's limits with a 413, or returns true. */
bool call_check_batch(Call *call, const char *param, size_t n_rows);
bool call_check_tokens(Call *call, const char *param, size_t n_tokens);
