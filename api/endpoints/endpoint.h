/*
 * An endpoint is a table row: its route, its fields, what it answers, and one function. The same
 * row checks requests and writes /openapi.json, so the two cannot disagree.
 */
#pragma once

#include "api/request/call.h"

typedef struct {
    const char *path;      /* which may end in {name}. With `fields` it takes POST, else GET. */
    const char *operation; /* its id in the OpenAPI document */
    const char *summary, *description;
    const Field *fields; /* NULL for a GET */
    size_t request_size;
    const char *example;     /* a request, as JSON text; NULL for a GET */
    const ReplyField *reply; /* less `shapes` and `warnings`, which every POST has */
    const ReplyField *event; /* the same of a server-sent event; NULL if it sends none */
    bool is_selftest;        /* a failed check is a 503 with the usual reply */
    bool is_open;            /* needs no key */
    bool gives_weights;      /* is refused without --serve-weights */
    bool is_instant;         /* never waits in a queue, or for a core */
    /* `request` is the struct that `fields` filled. Errors go into call->run. */
    void (*handle)(Call *call, void *request);
} Endpoint;

/* Ends with NULL. */
extern const Endpoint *const ENDPOINTS[];

extern const Endpoint ENDPOINT_FORWARD, ENDPOINT_GENERATE, ENDPOINT_CHAT_COMPLETIONS,
    ENDPOINT_COMPLETIONS, ENDPOINT_EMBEDDINGS, ENDPOINT_RERANK, ENDPOINT_WEIGHTS,
    ENDPOINT_ATTENTION, ENDPOINT_POSITIONAL_ENCODING, ENDPOINT_MASK, ENDPOINT_LAYER_NORM,
    ENDPOINT_FEED_FORWARD, ENDPOINT_LEARNING_RATE, ENDPOINT_TOKENIZE, ENDPOINT_DETOKENIZE,
    ENDPOINT_MODELS, ENDPOINT_MODEL, ENDPOINT_SELFTEST, ENDPOINT_HEALTH, ENDPOINT_OPENAPI;
