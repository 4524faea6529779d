/*
 * The whole API as one call, from method, path and body to status and body. It knows no sockets, so
 * most of its tests need none.
 *
 *   endpoints/   one table and one handler for each route
 *   request/     fields that routes share: each checks its part, and resolves it against the model
 *   response/    from the tree that a handler builds to bytes, made as they are read
 */
#pragma once

#include <sys/types.h>

#include "core/base/size.h"
#include "core/families/folder.h"
#include "core/ops/batcher.h"

#define ATTND_VERSION "0.1.0"

/* Each is a flag: max_body is --max-body. */
typedef struct {
    size_t max_body;       /* bytes */
    size_t max_depth;      /* of JSON nesting */
    size_t max_batch;      /* rows */
    size_t max_tokens;     /* in a row */
    size_t max_values;     /* numbers in a reply */
    size_t max_memory;     /* bytes for one request */
    size_t max_parameters; /* of a model built from `config` */
    double timeout;        /* seconds */
} Limits;

#define LIMITS_DEFAULT                                                                            \
    {                                                                                             \
        .max_body = 32 * MIB, .max_depth = 32, .max_batch = 256, .max_tokens = 16384,             \
        .max_values = 64 * MIB, .max_memory = 2 * GIB, .max_parameters = 256 * MIB, .timeout = 60 \
    }

/* The models on offer and what requests share. Once loading is over, any thread may use it. */
typedef struct Service Service;

/* Starts with `tiny`. The pool and the process's budget are borrowed, and either may be NULL. */
Service *service_create(const Limits *limits, Pool *pool, Budget *budget, Error *error);
void service_free(Service *service); /* accepts NULL */

/* Loads a folder under a name. The first one loaded becomes the default model. */
bool service_load(Service *service, const char *name, const char *folder, Error *error);

/* The same for a folder that may need a `base`, as folder_load takes it. */
bool service_load_on_base(Service *service, const char *name, const char *folder, const char *base,
                          Error *error);

/* Lists a model after `tiny`, unless one that was loaded has taken the name. Call it last. */
bool service_add_built_in(Service *service, const char *name, const EmbeddedFolder *folder,
                          Error *error);

/* Keeps up to `n_bytes` of generations' prompts for later ones. Call it once, before any request.
 */
bool service_cache_prefixes(Service *service, size_t n_bytes, Error *error);

/* What those take of the budget just now. */
size_t service_prefix_bytes(const Service *service);

/* What the models' weights come to once every mapped page has been read. */
size_t service_weight_bytes(const Service *service);

/* Of all the models together. */
BatchCounts service_batch_counts(const Service *service);

/* What a server needs to know before it reads the body. */
typedef struct {
    const char *pattern; /* static, as "/v1/models/{name}"; NULL if no route has this path */
    const char *method;  /* the one it takes. A GET route takes HEAD too. */
    bool needs_key;
    bool computes; /* false for what must never wait in a queue */
} Route;

Route api_route(const char *path);

typedef struct {
    const char *method;
    const char *path;                    /* decoded, without the query */
    Text body;                           /* not needed once api_handle returns */
    double started;                      /* on clock_now(): the timeout counts from here. 0: now. */
    bool (*is_abandoned)(void *context); /* may be NULL; asked until the reply is freed */
    void *context;
    bool is_written_whole; /* the timeout ends with the computing, and cannot cut the body short */
} Request;

/* A status and a body that is made as it is read. One thread at a time. */
typedef struct Reply Reply;

/* Both return NULL only if there is no memory even for an error. */
Reply *api_handle(const Service *service, const Request *request);
Reply *api_refuse(const Error *error);

#define REPLY_SIZE_UNKNOWN SIZE_MAX

typedef struct {
    int status; /* 499 if the client left */
    const char *content_type;
    size_t size;            /* in bytes, or REPLY_SIZE_UNKNOWN. Known for errors and every GET. */
    bool is_events;         /* reading computes: pass each read on at once, and keep its place */
    const char *error_code; /* static; NULL on success */
    const char *model; /* a loaded model's name, "config", or NULL; lives as the service does */
    size_t n_input_tokens, n_generated_tokens; /* final once the body has been read */
    size_t n_cached_tokens;                    /* of the input's, those that the prefix cache had */
} ReplyInfo;

const ReplyInfo *reply_info(const Reply *reply);

/*
 * Fills up to `capacity` (> 0) bytes, blocking until it has some. 0 at the end, -1 on failure.
 * Formatting large tensors is work like any other: it takes turns, and fails at the deadline.
 */
ssize_t reply_read(Reply *reply, char *buffer, size_t capacity);

/* Call before waiting for the client. Until the next read it has no turn, and its clock stands. */
void reply_pause(Reply *reply);

void reply_free(Reply *reply); /* accepts NULL; stops any work that is left */
