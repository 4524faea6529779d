/*
 * A request's life: routing, checking its fields, its handler, and its reply's body until the last
 * byte. A Reply owns the request's Run, so the results stay floats until they are read, and a
 * stream computes each event only when the one before has gone.
 */
#include <assert.h>
#include <stdlib.h>

#include "api/endpoints/endpoint.h"
#include "api/request/json_body.h"
#include "api/request/json_pad.h"
#include "api/response/render.h"
#include "api/response/spool.h"
#include "core/base/clock.h"

const Endpoint *const ENDPOINTS[] = {
    &ENDPOINT_FORWARD,       &ENDPOINT_GENERATE,   &ENDPOINT_CHAT_COMPLETIONS,
    &ENDPOINT_COMPLETIONS,   &ENDPOINT_EMBEDDINGS, &ENDPOINT_RERANK,
    &ENDPOINT_WEIGHTS,       &ENDPOINT_ATTENTION,  &ENDPOINT_POSITIONAL_ENCODING,
    &ENDPOINT_MASK,          &ENDPOINT_LAYER_NORM, &ENDPOINT_FEED_FORWARD,
    &ENDPOINT_LEARNING_RATE, &ENDPOINT_TOKENIZE,   &ENDPOINT_DETOKENIZE,
    &ENDPOINT_MODELS,        &ENDPOINT_MODEL,      &ENDPOINT_SELFTEST,
    &ENDPOINT_HEALTH,        &ENDPOINT_OPENAPI,    NULL,
};

/* The endpoint at a path, or NULL. *tail is set to what matched {name}. */
static const Endpoint *endpoint_find(const char *path, const char **tail) {
    for (const Endpoint *const *endpoint = ENDPOINTS; *endpoint; endpoint++) {
        const char *pattern = (*endpoint)->path;
        size_t n_fixed = strcspn(pattern, "{");
        /* A name may hold slashes, as a hub id does. */
        if (strncmp(path, pattern, n_fixed) == 0 && !pattern[n_fixed] == !path[n_fixed]) {
            *tail = path + n_fixed;
            return *endpoint;
        }
    }
    return NULL;
}

static const char *method_of(const Endpoint *endpoint) {
    return endpoint->fields ? "POST" : "GET";
}

Route api_route(const char *path) {
    const char *tail;
    const Endpoint *endpoint = endpoint_find(path, &tail);
    if (!endpoint)
        return (Route){0};
    return (Route){endpoint->path, method_of(endpoint), .needs_key = !endpoint->is_open,
                   .computes = !endpoint->is_instant};
}

struct Reply {
    ReplyInfo info;
    Run run;
    Call call;
    Document document;   /* the reply, or the event, that is being built */
    json_t *body;        /* kept while there are events to come, as call.preamble is */
    size_t n_json_bytes; /* that those two are charged */
    Spool spool;
    ArenaMark before_event;
    bool is_done;     /* no more events */
    double paused_at; /* or 0 */
    JsonPad pad;      /* last, since its bytes are not cleared */
};

static const struct {
    int status;
    const char *type;
} FAULTS[] = {
    [ERROR_SYNTAX] = {400, "invalid_request_error"},
    [ERROR_UNAUTHORIZED] = {401, "authentication_error"},
    [ERROR_FORBIDDEN] = {403, "permission_error"},
    [ERROR_NOT_FOUND] = {404, "invalid_request_error"},
    [ERROR_METHOD] = {405, "invalid_request_error"},
    [ERROR_LIMIT] = {413, "invalid_request_error"},
    [ERROR_INVALID] = {422, "invalid_request_error"},
    [ERROR_BUSY] = {429, "overloaded_error"},
    [ERROR_UNAVAILABLE] = {503, "server_error"},
    [ERROR_DEADLINE] = {504, "timeout_error"},
    [ERROR_CANCELLED] = {499, "timeout_error"},
    [ERROR_INTERNAL] = {500, "server_error"},
};

static Reply *reply_create(const RunOptions *options) {
    Reply *reply = malloc(sizeof *reply);
    if (reply) {
        memset(reply, 0, offsetof(Reply, pad.bytes));
        reply->info = (ReplyInfo){.status = 200, .content_type = "application/json"};
        run_start(&reply->run, options);
    }
    return reply;
}

static void release_json(Reply *reply) {
    JsonPad *before = json_pad_use(&reply->pad);
    json_decref(reply->body);
    json_decref(reply->call.preamble);
    json_pad_use(before);
    reply->body = reply->call.preamble = NULL;
    budget_return(&reply->run.budget, reply->n_json_bytes);
    reply->n_json_bytes = 0;
}

void reply_free(Reply *reply) {
    if (!reply)
        return;
    release_json(reply);
    run_finish(&reply->run);
    free(reply);
}

static bool play(Reply *reply, const Fragment *fragments, Arena *arena) {
    if (!spool_start(&reply->spool, fragments, reply->run.options.pool, arena))
        return false;
    size_t size = 0;
    for (const Fragment *fragment = fragments; fragment; fragment = fragment->next)
        size = size_add(size, fragment_size(fragment));
    reply->info.size = reply->info.is_events ? REPLY_SIZE_UNKNOWN : size;
    return true;
}

/* Drops the work, and starts a run free of the limits that may have ended it, to say why. */
static bool play_error(Reply *reply, Error error) {
    release_json(reply);
    run_finish(&reply->run);
    run_start(&reply->run, NULL);
    reply->info.error_code = error.code;
    reply->is_done = true;
    if (!reply->info.is_events) {
        reply->info.status = FAULTS[error.kind].status;
        reply->info.content_type = "application/json";
    }
    document_start(&reply->document, &reply->run);
    document_put(&reply->document, "error",
                 json_pack("{s:s,s:s,s:s?,s:s}", "type", FAULTS[error.kind].type, "code",
                           error.code, "param", error.param[0] ? error.param : NULL, "message",
                           error.message));
    Fragment *fragments =
        (reply->info.is_events ? render_event : render_body)(&reply->document, &reply->run.kept);
    document_finish(&reply->document);
    return play(reply, fragments, &reply->run.kept);
}

static Reply *refuse(Reply *reply, const Error *error) {
    if (reply && play_error(reply, *error))
        return reply;
    reply_free(reply);
    return NULL;
}

Reply *api_refuse(const Error *error) {
    return refuse(reply_create(NULL), error);
}

static void refuse_path(Run *run, const char *path) {
    Nearest nearest = {.word = path};
    for (const Endpoint *const *known = ENDPOINTS; *known; known++)
        nearest_offer(&nearest, (*known)->path);
    /* Some of OpenAI's clients call its newer API unless they are told not to. */
    if (text_ends_with(path, "/responses"))
        nearest = (Nearest){.best = "/v1/chat/completions", .is_close = true};
    error_record(&run->error, ERROR_NOT_FOUND, "route_not_found", NULL,
                 "There is no route %.100s.%s GET /openapi.json lists them all.", path,
                 nearest_hint(&nearest).text);
}

static bool check_method(Run *run, const Endpoint *endpoint, const Request *request) {
    const char *method = strcmp(request->method, "HEAD") == 0 ? "GET" : request->method;
    return strcmp(method, method_of(endpoint)) == 0 ||
           error_set(&run->error, ERROR_METHOD, "method_not_allowed", NULL,
                     "%s takes %s, not %.20s.%s%s", endpoint->path, method_of(endpoint),
                     request->method, endpoint->example ? " Send a body such as " : "",
                     endpoint->example ? endpoint->example : "");
}

static bool check_offered(Run *run, const Service *service, const Endpoint *endpoint) {
    return !endpoint->gives_weights || service->serve_weights ||
           error_set(&run->error, ERROR_FORBIDDEN, "weights_not_served", NULL,
                     "This server does not offer %s, which lets a client copy a model. To allow "
                     "that, start it with --serve-weights.",
                     endpoint->path);
}

static void handle(Reply *reply, const Endpoint *endpoint, Text body) {
    Run *run = &reply->run;
    Call *call = &reply->call;
    void *request = NULL;
    if (endpoint->fields) {
        /* With no body, the fields' own errors say what is needed. */
        call->body = reply->body = json_body_parse(
            run, &call->service->limits, body.size ? body : text_of("{}"), &reply->n_json_bytes);
        request = arena_zeroed(&run->kept, 1, endpoint->request_size);
        if (!request || !fields_read(run, NULL, reply->body, endpoint->fields, request))
            return;
    }
    reply->pad.run = run; /* only now: the body was counted whole, so that parsing cannot fail */
    if (run_continue(run))
        endpoint->handle(call, request);
}

/* A document's values lie on the reply's pad. Returns the pad that was in use. */
static JsonPad *begin_document(Reply *reply) {
    JsonPad *before = json_pad_use(&reply->pad);
    document_start(&reply->document, &reply->run);
    return before;
}

static void end_document(Reply *reply, JsonPad *before) {
    document_finish(&reply->document);
    json_pad_use(before);
    budget_return(&reply->run.budget, reply->pad.n_charged);
    reply->pad.n_charged = reply->pad.n_unspent = 0;
    run_pause(&reply->run);
}

static void answer(Reply *reply, const Endpoint *endpoint, Text body) {
    Run *run = &reply->run;
    Document *document = &reply->document;
    /*
     * The caller has charged the body to the shared budget. It also counts as the run's own, or a
     * request that can never fit beside it would be told that others hold the memory, and to retry.
     */
    run->budget.used += body.size;
    JsonPad *before = begin_document(reply);
    handle(reply, endpoint, body);
    if (document_is_whole(document) && reply->call.events) {
        reply->info.is_events = true;
        reply->info.content_type = "text/event-stream";
        reply->info.size = REPLY_SIZE_UNKNOWN;
        reply->call.preamble = json_incref(document->root);
        reply->n_json_bytes += reply->pad.n_charged;
        reply->pad.n_charged = 0;
        reply->before_event = arena_mark(&run->scratch);
    } else if (run_ok(run)) {
        if (endpoint->fields)
            document_put(document, "shapes", json_incref(document->shapes));
        if (document->format.encoding == ENCODING_SAFETENSORS)
            reply->info.content_type = SAFETENSORS_TYPE;
        play(reply, render_body(document, &run->kept), &run->kept);
        reply->is_done = true;
        run->options.is_abandoned = NULL; /* from here on, sending finds that out */
        release_json(reply);
        arena_free(&run->scratch);
    }
    end_document(reply, before);
    run->budget.used -= body.size;
}

Reply *api_handle(const Service *service, const Request *request) {
    const char *tail = NULL;
    const Endpoint *endpoint = endpoint_find(request->path, &tail);
    RunOptions options = {.pool = service->pool,
                          .budget = service->budget,
                          .max_memory = service->limits.max_memory,
                          .started = request->started,
                          .timeout = service->limits.timeout,
                          .is_abandoned = request->is_abandoned,
                          .context = request->context};
    /* An instant route's needs are small and fixed, and others' use of a limit must not fail it. */
    Reply *reply = reply_create(endpoint && !endpoint->is_instant ? &options : NULL);
    if (!reply)
        return NULL;
    reply->call = (Call){&reply->run, service, .path_tail = tail, .document = &reply->document,
                         .info = &reply->info};
    if (!endpoint)
        refuse_path(&reply->run, request->path);
    else if (check_method(&reply->run, endpoint, request) &&
             check_offered(&reply->run, service, endpoint))
        answer(reply, endpoint, request->body);
    if (request->is_written_whole && !reply->info.is_events)
        reply->run.options.timeout = 0;
    return run_ok(&reply->run) ? reply : refuse(reply, &reply->run.error);
}

const ReplyInfo *reply_info(const Reply *reply) {
    return &reply->info;
}

/* Once the status has gone out, an error can only be the last event. */
static bool play_next_event(Reply *reply) {
    static const char done[] = "data: [DONE]\n\n";
    static const Fragment last = {.bytes = done, .n_items = sizeof done - 1};
    Run *run = &reply->run;
    arena_release(&run->scratch, reply->before_event);
    JsonPad *before = begin_document(reply);
    reply->is_done =
        !run_continue(run) || !reply->call.events(&reply->call, reply->call.events_context);
    if (document_is_whole(&reply->document))
        play(reply, reply->is_done ? &last : render_event(&reply->document, &run->scratch),
             &run->scratch);
    end_document(reply, before);
    return run_ok(run) || play_error(reply, run->error);
}

static ssize_t read_events(Reply *reply, char *buffer, size_t capacity) {
    size_t size;
    while ((size = spool_read(&reply->spool, buffer, capacity)) == 0 && !reply->is_done)
        if (!play_next_event(reply))
            return -1;
    return (ssize_t)size;
}

static ssize_t read_body(Reply *reply, char *buffer, size_t capacity) {
    Run *run = &reply->run;
    if (reply->paused_at > 0) /* the client's time has a limit of its own */
        run->options.started += clock_now() - reply->paused_at;
    reply->paused_at = 0;
    if (!spool_has_work(&reply->spool)) {
        run_pause(run);
    } else if (!run_continue(run)) {
        reply->info.error_code = run->error.code;
        return -1;
    }
    return (ssize_t)spool_read(&reply->spool, buffer, capacity);
}

ssize_t reply_read(Reply *reply, char *buffer, size_t capacity) {
    assert(capacity > 0);
    return (reply->info.is_events ? read_events : read_body)(reply, buffer, capacity);
}

void reply_pause(Reply *reply) {
    run_pause(&reply->run);
    if (reply->paused_at == 0)
        reply->paused_at = clock_now();
}
