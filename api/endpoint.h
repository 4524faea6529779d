/* An endpoint is a table row: its route, its fields, what it answers, and one function. */
#pragma once

#include "api/document.h"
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
    EventSource *events; /* a handler sets these two to answer with events instead */
    void *events_context;
};

/* Whether the request has this top-level field, and not as null. */
bool call_has(const Call *call, const char *key);

/* Warns that a field that was given has no effect, unless `has_effect`. */
void call_warn_if_idle(Call *call, const char *key, bool has_effect, const char *needs);

/* Each refuses what is past one of the server's limits with a 413, or returns true. */
bool call_check_batch(Call *call, const char *param, size_t n_rows);
bool call_check_tokens(Call *call, const char *param, size_t n_tokens);

/*
 * A field of a reply, for the OpenAPI document. A row with `fields` alone is a group: they stand
 * among its neighbours. A table ends with a row of zeros.
 */
typedef struct ReplyField ReplyField;
struct ReplyField {
    const char *name;
    const char *schema; /* JSON text */
    const char *doc;
    const ReplyField *fields; /* of the object that `schema` is, or is a list of; may be NULL */
    bool is_required;
};

#define SCHEMA_REF(name) "{\"$ref\":\"#/components/schemas/" name "\"}"
#define SCHEMA_TYPE(type) "{\"type\":\"" type "\"}"
#define SCHEMA_NULLABLE(type) "{\"type\":[\"" type "\",\"null\"]}"
#define SCHEMA_LIST(items) "{\"type\":\"array\",\"items\":" items "}"
#define SCHEMA_MAP(values) "{\"type\":\"object\",\"additionalProperties\":" values "}"
#define SCHEMA_ROWS(items) SCHEMA_LIST(SCHEMA_LIST(items))
#define SCHEMA_TENSOR SCHEMA_REF("Tensor")
#define SCHEMA_INTEGERS SCHEMA_LIST(SCHEMA_TYPE("integer"))
#define SCHEMA_STRINGS SCHEMA_LIST(SCHEMA_TYPE("string"))
#define SCHEMA_OBJECTS SCHEMA_LIST(SCHEMA_TYPE("object"))

typedef struct {
    const char *method, *path; /* the path may end in {name} */
    const char *operation;     /* its id in the OpenAPI document */
    const char *summary, *description;
    const Field *fields; /* NULL for a GET */
    size_t request_size;
    const char *example;     /* a request, as JSON text; NULL for a GET */
    const ReplyField *reply; /* less `shapes` and `warnings`, which every POST has */
    const ReplyField *event; /* the same of a server-sent event; NULL if it sends none */
    bool is_selftest;        /* a failed check is a 503 with the usual reply */
    bool is_open;            /* needs no key */
    bool is_instant;         /* never waits in a queue, or for a core */
    /* `request` is the struct that `fields` filled. Errors go into call->run. */
    void (*handle)(Call *call, void *request);
} Endpoint;

/* Ends with NULL. */
extern const Endpoint *const ENDPOINTS[];

extern const Endpoint ENDPOINT_FORWARD, ENDPOINT_GENERATE, ENDPOINT_EMBEDDINGS, ENDPOINT_ATTENTION,
    ENDPOINT_POSITIONAL_ENCODING, ENDPOINT_MASK, ENDPOINT_LAYER_NORM, ENDPOINT_FEED_FORWARD,
    ENDPOINT_LEARNING_RATE, ENDPOINT_TOKENIZE, ENDPOINT_DETOKENIZE, ENDPOINT_MODELS, ENDPOINT_MODEL,
    ENDPOINT_SELFTEST, ENDPOINT_HEALTH, ENDPOINT_OPENAPI;

/* The endpoint at a path, or NULL. *tail is set to what matched {name}. */
const Endpoint *endpoint_find(const char *path, const char **tail);
