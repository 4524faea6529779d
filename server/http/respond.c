/*
 * Hands a dispatched request's reply to libmicrohttpd, with its headers. A reply that ends within
 * one block goes out whole, with its length; any other is left to stream.c.
 */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "server/http/exchange.h"
#include "server/telemetry/numeral.h"

/* Large enough to share the formatting among threads, small enough to stay in their caches. */
#define LARGE_BLOCK_SIZE (512 * KIB)
/* Less than this fits one packet as it is. */
#define LEAST_TO_COMPRESS KIB

#define CONTENT_SECURITY_POLICY                                                     \
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; " \
    "img-src 'self' data: blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

typedef struct {
    struct MHD_Response *response;
    bool has_failed;
} Draft;

/* Leaves the header out if `value` is NULL. */
static void add(Draft *draft, const char *name, const char *value) {
    if (value && MHD_add_response_header(draft->response, name, value) != MHD_YES)
        draft->has_failed = true;
}

static bool is_one_line(const char *value) {
    return value && *value && !strpbrk(value, "\r\n\t");
}

static void add_cors(Draft *draft, const Exchange *exchange) {
    const StringList *origins = &exchange->connection->server->options.cors_origins;
    const Headers *asked = &exchange->headers;
    const char *granted = cors_grant(origins, asked->origin);
    if (!cors_allows_any(origins))
        add(draft, "Vary", "Origin");
    if (!granted)
        return;
    add(draft, "Access-Control-Allow-Origin", granted);
    if (exchange->handler == HANDLER_PREFLIGHT) {
        add(draft, "Access-Control-Allow-Methods", "GET, HEAD, POST");
        /* Echoed, since a wildcard does not cover Authorization. */
        if (is_one_line(asked->preflight_headers))
            add(draft, "Access-Control-Allow-Headers", asked->preflight_headers);
        if (asked->preflight_network)
            add(draft, "Access-Control-Allow-Private-Network", "true");
        add(draft, "Access-Control-Max-Age", "7200");
    } else if (asked->origin) {
        add(draft, "Access-Control-Expose-Headers", "X-Request-Id, Server-Timing, Retry-After");
        add(draft, "Timing-Allow-Origin", granted);
    }
}

static void add_advice(Draft *draft, const Exchange *exchange) {
    int status = exchange->outcome.status;
    const char *method = exchange->route.pattern ? exchange->route.method : NULL;
    if (status == MHD_HTTP_UNAUTHORIZED)
        add(draft, "WWW-Authenticate", "Bearer");
    if (status == MHD_HTTP_TOO_MANY_REQUESTS || status == MHD_HTTP_SERVICE_UNAVAILABLE)
        add(draft, "Retry-After", "1");
    if (method && (status == MHD_HTTP_METHOD_NOT_ALLOWED || status == MHD_HTTP_NO_CONTENT))
        add(draft, "Allow", strcmp(method, "GET") == 0 ? "GET, HEAD, OPTIONS" : "POST, OPTIONS");
    if (exchange->connection->server->is_draining)
        add(draft, "Connection", "close");
}

static void add_purpose(Draft *draft, const Exchange *exchange) {
    char text[96];
    if (exchange->handler == HANDLER_ASSET && exchange->error.kind == ERROR_NONE) {
        snprintf(text, sizeof text, "W/%s", exchange->asset->hash); /* weak: gzip shares it */
        add(draft, "ETag", text);
        add(draft, "Cache-Control", "no-cache");
        add(draft, "Content-Security-Policy", CONTENT_SECURITY_POLICY);
    } else if (exchange->handler == HANDLER_API) {
        char *end = stpcpy(text, "queue;dur=");
        end = numeral_write_milliseconds(end, exchange->outcome.queue_seconds);
        numeral_write_milliseconds(stpcpy(end, ", compute;dur="), exchange->compute_seconds);
        add(draft, "Server-Timing", text);
    }
    if (exchange->is_events) {
        add(draft, "Cache-Control", "no-cache");
        add(draft, "X-Accel-Buffering", "no"); /* or nginx would gather the events */
    }
}

/* The header is a list such as "br, gzip;q=0.8", in which a quality of 0 means "never". */
bool headers_accept_gzip(const char *accept_encoding) {
    for (const char *item = accept_encoding; item && *item; item += strcspn(item, ",")) {
        item += strspn(item, ", \t");
        size_t n_name = strcspn(item, ",; \t");
        if (n_name == strlen("gzip") && strncasecmp(item, "gzip", n_name) == 0) {
            const char *quality = memchr(item, '=', strcspn(item, ","));
            return !quality || strtod(quality + 1, NULL) > 0;
        }
    }
    return false;
}

/* zlib's best speed is below that of any local network, so there it would only slow a reply. */
static bool is_worth_compressing(const Exchange *exchange) {
    Compression mode = exchange->connection->server->options.compress;
    const char *type = exchange->content_type;
    return (mode == COMPRESS_ALWAYS ||
            (mode == COMPRESS_AUTO && exchange->connection->peer.scope == SCOPE_PUBLIC)) &&
           payload_size(&exchange->payload) >= LEAST_TO_COMPRESS && !exchange->is_events &&
           (text_starts_with(type, "text/") || strstr(type, "json") || strstr(type, "xml"));
}

static bool has_body(const Exchange *exchange) {
    return strcmp(exchange->method, "HEAD") != 0 &&
           exchange->outcome.status != MHD_HTTP_NOT_MODIFIED;
}

/* Moves what is prepared to a large block. Without one the reply still goes, only more slowly. */
static bool enlarge_block(Exchange *exchange) {
    Buffer *large = &exchange->large_block;
    if (large->data || !buffer_reserve(large, LARGE_BLOCK_SIZE, &(Error){0}))
        return false;
    assert(exchange->n_prepared <= sizeof exchange->connection->small_block);
    memcpy(large->data, exchange->connection->small_block, exchange->n_prepared);
    return true;
}

typedef enum { PREPARED_ALL, PREPARED_PART, PREPARED_NOTHING } Prepared;

/* Reads ahead by up to a block: a reply that ends within it goes in one write, with its length. */
static Prepared prepare(Exchange *exchange) {
    for (;;) {
        Block block = exchange_block(exchange);
        size_t n_free = block.capacity - exchange->n_prepared;
        if (n_free < block.capacity / 4) {
            if (enlarge_block(exchange))
                continue;
            return PREPARED_PART;
        }
        ssize_t n = payload_read(&exchange->payload, block.data + exchange->n_prepared, n_free);
        if (n <= 0)
            return n == 0 ? PREPARED_ALL : PREPARED_NOTHING;
        exchange->n_prepared += (size_t)n;
    }
}

/* Returns NULL on failure, and sets the exchange's error if the client can still be told. */
static struct MHD_Response *create_response(Exchange *exchange) {
    size_t size = payload_size(&exchange->payload);
    if (exchange->is_events)
        return stream_create(exchange, size);
    Prepared prepared = prepare(exchange);
    /* The library now sends what is prepared, or the headers, at the client's pace. */
    exchange_return_permit(exchange);
    if (prepared == PREPARED_PART)
        return stream_create(exchange, size);
    if (prepared == PREPARED_NOTHING) {
        error_record(&exchange->error, ERROR_UNAVAILABLE, "reply_failed", NULL,
                     "The server ran out of time or memory while writing the reply. Try again.");
        return NULL;
    }
    exchange_drop_payload(exchange);
    exchange->n_handed = has_body(exchange) ? exchange->n_prepared : 0;
    return MHD_create_response_from_buffer(exchange->n_prepared, exchange_block(exchange).data,
                                           MHD_RESPMEM_PERSISTENT);
}

static bool try_respond(Exchange *exchange) {
    Connection *connection = exchange->connection;
    bool may_compress = is_worth_compressing(exchange);
    /* No body means no chunks either: libmicrohttpd would send their terminator all the same. */
    bool is_compressed = may_compress && has_body(exchange) &&
                         headers_accept_gzip(exchange->headers.accept_encoding) &&
                         payload_compress(&exchange->payload, &connection->server->models.budget);
    exchange->n_prepared = 0;
    Draft draft = {create_response(exchange)};
    if (!draft.response)
        return false;

    add(&draft, "Content-Type", exchange->content_type);
    add(&draft, "Content-Encoding", is_compressed ? "gzip" : NULL);
    add(&draft, "Vary", may_compress ? "Accept-Encoding" : NULL);
    add(&draft, "X-Content-Type-Options", "nosniff");
    add(&draft, "X-Request-Id", exchange->id);
    add_purpose(&draft, exchange);
    add_advice(&draft, exchange);
    add_cors(&draft, exchange);

    client_start_transfer(&connection->client);
    client_wait(&connection->client, exchange->n_handed);
    unsigned status = (unsigned)exchange->outcome.status;
    bool is_queued = !draft.has_failed &&
                     MHD_queue_response(connection->handle, status, draft.response) == MHD_YES;
    MHD_destroy_response(draft.response);
    return is_queued;
}

bool respond(Exchange *exchange) {
    bool was_refusal = exchange->error.kind != ERROR_NONE;
    if (try_respond(exchange))
        return true;
    error_no_memory(&exchange->error); /* unless a better reason is recorded */
    return !was_refusal && dispatch_refusal(exchange) && try_respond(exchange);
}
