/*
 * One request and its reply, all on the connection's own thread:
 *
 *   exchange_begin   its first line has come
 *   intake_start     its headers have come; it may be refused already
 *   intake_append    for each piece of its body
 *   dispatch         waits for a permit, and asks the API
 *   respond          sends the reply, whole or through a stream
 *   exchange_end     logs it and frees everything, however far it got
 */
#pragma once

#include <microhttpd.h>

#include "server/assets.h"
#include "server/http/address.h"
#include "server/http/body.h"
#include "server/server.h"

enum { STATUS_CLIENT_LEFT = 499 }; /* nginx's word for it */

/* What lasts from one request on a connection to the next. */
typedef struct {
    Server *server;
    struct MHD_Connection *handle;
    Client client;
    Address peer;
    char small_block[16 * 1024]; /* holds a small reply, which then needs no allocation */
} Connection;

/* The headers that we act on. Each is NULL if absent, and lives until the request has ended. */
typedef struct {
    const char *accept_encoding, *authorization, *content_encoding, *content_length, *expect;
    const char *if_none_match, *origin, *request_id, *transfer_encoding;
    const char *preflight_headers, *preflight_network;
    bool has_two_lengths;
} Headers;

/* Which part of the server answers. */
typedef enum { HANDLER_API, HANDLER_METRICS, HANDLER_ASSET, HANDLER_PREFLIGHT } Handler;

typedef struct {
    Connection *connection;
    char id[65];
    Outcome outcome; /* filled in as it becomes known */
    Error error;     /* the server's own reason to refuse */
    double began, compute_seconds;
    bool has_nul_in_path, has_permit;

    const char *method, *path; /* NULL until the headers have come */
    Headers headers;
    bool takes_chunks; /* false for HTTP/1.0 */
    Handler handler;
    Route route;
    const Asset *asset; /* for HANDLER_ASSET */
    size_t n_announced; /* Content-Length, or 0 */
    Buffer body;

    const char *content_type;
    bool is_events;
    Payload payload;
    char *made_text; /* what `payload.ready` points into, if it has to be freed */
    Buffer large_block;
    size_t n_prepared; /* bytes of the reply that wait in its block */
    size_t n_handed;   /* bytes that libmicrohttpd is sending */
} Exchange;

/* `uri` is as it was sent, before decoding. */
void exchange_begin(Exchange *exchange, Connection *connection, const char *uri);

/* Before waiting for the client, or at the end: gives up any permit, and any turn on the cores. */
void exchange_return_permit(Exchange *exchange);

/* Frees what makes the reply's body, after noting its counts. */
void exchange_drop_payload(Exchange *exchange);

/* `is_complete`: the whole reply went out. */
void exchange_end(Exchange *exchange, bool is_complete);

/* The block that the reply passes through: the large one if there is one. */
typedef struct {
    char *data;
    size_t capacity;
} Block;
Block exchange_block(const Exchange *exchange);

/* A reason to refuse goes in `error`. Returns whether to read the body. If not, the request is to
 * be refused at once. */
bool intake_start(Exchange *exchange, const char *method, const char *path, const char *version);

/* Returns false if the body is refused and too long even to skip: the connection must end. */
bool intake_append(Exchange *exchange, const char *data, size_t size);

/* Whether the route exists and takes the request's method. */
bool intake_is_routed(const Exchange *exchange);

/* Sets the status, content type and payload. False if there is no memory even for an error. */
bool dispatch(Exchange *exchange);

/* Replaces the reply with the JSON form of `exchange->error`. Returns as dispatch does. */
bool dispatch_refusal(Exchange *exchange);

/* Whether the Accept-Encoding header, which may be NULL, takes gzip. */
bool headers_accept_gzip(const char *accept_encoding);

/* Returns false if the connection must end with no reply. */
bool respond(Exchange *exchange);

/* A reply that is sent as it is made, a block at a time, starting with what is prepared.
 * `size` is that of the whole body, or REPLY_SIZE_UNKNOWN. Returns NULL if out of memory. */
struct MHD_Response *stream_create(Exchange *exchange, size_t size);
