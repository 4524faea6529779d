/*
 * A Service as endpoints see it: the limits, and the models, which never change once they are
 * loaded.
 */
#pragma once

#include "api/api.h"

typedef struct Served {
    struct Served *next;
    const Model *model;
    const char *name;
    struct Batcher *batcher; /* NULL if its requests gain nothing by sharing passes */
} Served;

struct Service {
    Limits limits;
    Pool *pool;
    Budget *budget;
    struct PrefixCache *prefixes; /* of all the models, or NULL */
    Served *models; /* those loaded, `tiny`, other built-in ones: the first is the default */
    Served tiny;
    Model tiny_model;
    int64_t created;    /* Unix time */
    bool quantizes;     /* the folders that it loads, to int8 */
    bool serve_weights; /* whether /v1/weights answers: it lets a client copy a model */
    Text chat_template; /* for those that it loads, in place of their own; `data` may be NULL */
};

/* The model of that name, or the default for NULL. Otherwise a 404 that lists the names. */
const Served *service_find(const Service *service, const char *name, Error *error);
