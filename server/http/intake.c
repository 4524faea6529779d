/*
 * From a request's headers to the end of its body. What the headers alone rule out is refused
 * before a byte of the body is kept.
 */
#include <stdlib.h>
#include <strings.h>

#include "server/http/exchange.h"

static const struct {
    const char *name;
    size_t offset;
} HEADERS[] = {
    {"Accept-Encoding", offsetof(Headers, accept_encoding)},
    {"Access-Control-Request-Headers", offsetof(Headers, preflight_headers)},
    {"Access-Control-Request-Private-Network", offsetof(Headers, preflight_network)},
    {"Authorization", offsetof(Headers, authorization)},
    {"Content-Encoding", offsetof(Headers, content_encoding)},
    {"Content-Length", offsetof(Headers, content_length)},
    {"Expect", offsetof(Headers, expect)},
    {"If-None-Match", offsetof(Headers, if_none_match)},
    {"Origin", offsetof(Headers, origin)},
    {"Transfer-Encoding", offsetof(Headers, transfer_encoding)},
    {"X-Request-Id", offsetof(Headers, request_id)},
};

static enum MHD_Result note_header(void *context, enum MHD_ValueKind kind, const char *name,
                                   const char *value) {
    (void)kind;
    Headers *headers = context;
    for (size_t i = 0; i < COUNT_OF(HEADERS); i++) {
        if (strcasecmp(name, HEADERS[i].name) != 0)
            continue;
        const char **field = (const char **)((char *)headers + HEADERS[i].offset);
        if (field == &headers->content_length || field == &headers->transfer_encoding)
            headers->has_two_lengths |= headers->content_length || headers->transfer_encoding;
        if (!*field)
            *field = value;
        break;
    }
    return MHD_YES;
}

/* Fails if a proxy in front of us might see the body end somewhere else than we do. */
static bool check_framing(const Headers *headers, Error *error) {
    if (headers->has_two_lengths)
        return error_set(error, ERROR_SYNTAX, "ambiguous_length", NULL,
                         "The body's length is given twice. Send one Content-Length or one "
                         "Transfer-Encoding header.");
    if (headers->transfer_encoding && strcasecmp(headers->transfer_encoding, "chunked") != 0)
        return error_set(error, ERROR_SYNTAX, "unsupported_encoding", NULL,
                         "Transfer-Encoding is \"%.40s\". Send \"chunked\", or a Content-Length.",
                         headers->transfer_encoding);
    return true;
}

/* For the log, which holds none of the client's own words. */
static const char *method_label(const char *method) {
    static const char *const METHODS[] = {"POST", "GET",   "OPTIONS", "HEAD",
                                          "PUT",  "PATCH", "DELETE"};
    for (size_t i = 0; i < COUNT_OF(METHODS); i++)
        if (strcmp(method, METHODS[i]) == 0)
            return METHODS[i];
    return "OTHER";
}

static const Asset *find_asset(const char *path) {
    for (const Asset *asset = ASSETS; asset->path; asset++)
        if (strcmp(asset->path, path) == 0)
            return asset;
    return NULL;
}

static void find_handler(Exchange *exchange) {
    const char *path = exchange->path;
    exchange->route = api_route(path);
    if (strcmp(path, "/metrics") == 0) {
        exchange->handler = HANDLER_METRICS;
        exchange->route = (Route){"/metrics", "GET", .needs_key = true};
    } else if (!exchange->route.pattern && (exchange->asset = find_asset(path))) {
        exchange->handler = HANDLER_ASSET;
        exchange->route = (Route){strcmp(path, "/") == 0 ? "/" : "/viewer/{file}", "GET"};
    }
    /* On any path: after a failed preflight a page could not read the 404 that explains. */
    if (strcmp(exchange->method, "OPTIONS") == 0)
        exchange->handler = HANDLER_PREFLIGHT;
    if (exchange->route.pattern)
        exchange->outcome.route = exchange->route.pattern;
}

bool intake_is_routed(const Exchange *exchange) {
    const char *method = strcmp(exchange->method, "HEAD") == 0 ? "GET" : exchange->method;
    return exchange->route.pattern && strcmp(method, exchange->route.method) == 0;
}

static bool check_size(Exchange *exchange, size_t size) {
    const Server *server = exchange->connection->server;
    size_t max_body = server->options.limits.max_body;
    size_t limit = size_min(max_body, server->models.budget.limit);
    return size <= limit ||
           error_set(&exchange->error, ERROR_LIMIT, "body_too_large", NULL,
                     "The body has %s%zu bytes, and the limit is %zu (%s). Send fewer rows, or "
                     "send tensors as base64.",
                     exchange->n_announced ? "" : "at least ", size, limit,
                     limit == max_body ? "--max-body" : "--memory-budget");
}

static bool screen(Exchange *exchange) {
    const Server *server = exchange->connection->server;
    const Headers *headers = &exchange->headers;
    Error *error = &exchange->error;
    if (server->is_draining)
        return error_set(error, ERROR_UNAVAILABLE, "draining", NULL,
                         "The server is shutting down. Send the request again.");
    if (exchange->has_nul_in_path)
        return error_set(error, ERROR_SYNTAX, "invalid_path", NULL,
                         "The path contains %%00, which no route's does.");
    if (exchange->handler == HANDLER_PREFLIGHT)
        return true;
    if (exchange->route.needs_key && !key_check(&server->key, headers->authorization, error))
        return false;
    if (headers->content_encoding && strcasecmp(headers->content_encoding, "identity") != 0)
        return error_set(error, ERROR_SYNTAX, "unsupported_encoding", NULL,
                         "Content-Encoding is \"%.40s\". Send the body uncompressed.",
                         headers->content_encoding);
    return check_size(exchange, exchange->n_announced);
}

/*
 * Most clients read nothing until they have sent everything, and would see an early refusal as a
 * broken pipe. So a refused body is read and dropped, if it is no longer than this.
 */
static size_t most_to_skip(const Exchange *exchange) {
    return size_add(exchange->connection->server->options.limits.max_body, 256 * MIB);
}

/* Takes the client's X-Request-Id as the id, if it is a plain word. */
static void adopt_id(Exchange *exchange) {
    static const char PLAIN[] = "-._0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    const char *id = exchange->headers.request_id;
    size_t size = id ? strspn(id, PLAIN) : 0;
    if (size > 0 && size < sizeof exchange->id && id[size] == '\0')
        memcpy(exchange->id, id, size + 1);
}

bool intake_start(Exchange *exchange, const char *method, const char *path, const char *version) {
    exchange->method = method;
    exchange->path = path;
    exchange->takes_chunks = strcmp(version, MHD_HTTP_VERSION_1_0) != 0;
    exchange->outcome.method = method_label(method);
    MHD_get_connection_values(exchange->connection->handle, MHD_HEADER_KIND, note_header,
                              &exchange->headers);
    adopt_id(exchange);
    if (!exchange->has_nul_in_path)
        find_handler(exchange);

    const Headers *headers = &exchange->headers;
    if (!check_framing(headers, &exchange->error))
        return false;
    if (headers->content_length)
        exchange->n_announced = strtoull(headers->content_length, NULL, 10);
    if (exchange->n_announced > most_to_skip(exchange))
        return screen(exchange) && check_size(exchange, exchange->n_announced);
    return screen(exchange) || !headers->expect;
}

/* Memory is charged as bytes come, so that announcing a large body holds none. */
static bool keep(Exchange *exchange, const char *data, size_t size) {
    Buffer *body = &exchange->body;
    const Server *server = exchange->connection->server;
    size_t most = exchange->n_announced
                      ? exchange->n_announced
                      : size_min(server->options.limits.max_body, server->models.budget.limit);
    size_t needed = body->size + size;
    if (needed > body->capacity &&
        !buffer_reserve(body, size_max(needed, size_min(2 * needed, most)), &exchange->error))
        return false;
    memcpy(body->data + body->size, data, size);
    body->size = needed;
    return true;
}

bool intake_append(Exchange *exchange, const char *data, size_t size) {
    Client *client = &exchange->connection->client;
    client_progress(client, size);
    size_t n_received = exchange->outcome.n_received += size;
    bool is_wanted = intake_is_routed(exchange) && strcmp(exchange->method, "POST") == 0;
    if (exchange->error.kind != ERROR_NONE || !check_size(exchange, n_received) ||
        (is_wanted && !keep(exchange, data, size)))
        buffer_free(&exchange->body);
    client_wait(client, 0);

    if (n_received <= most_to_skip(exchange))
        return true;
    /* libmicrohttpd can't reply in the middle of a body, so only the log will know. */
    exchange->outcome.status = MHD_HTTP_CONTENT_TOO_LARGE;
    exchange->outcome.error_code = "body_too_large";
    return false;
}
