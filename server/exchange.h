/*
 * One request and its reply, all on the connection's own thread:
 *
 *   exchange_begin   its first line has come
 *   intake_start     its headers have come; it may be refused already
 *   intake_append    for each piece of its body
 *   dispatch         waits for a place, and asks the API
 *   respond          sends the reply, whole or through a stream
 *   exchange_end     logs it and frees everything, however far it got
 */
#pragma once

#include "server/address.h"
#include "server/assets.h"
#include "server/buffer.h"
#include "server/headers.h"
#include "server/payload.h"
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

/* Which part of the server answers. */
typedef enum { TO_API, TO_METRICS, TO_ASSET, TO_PREFLIGHT } Addressee;

typedef struct {
    Connection *connection;
    char id[65];
    Outcome outcome; /* filled in as it becomes known */
    Error error;     /* the server's own reason to refuse */
    double began, compute_seconds;
    bool has_nul_in_path, has_place;

    const char *method, *path; /* NULL until the headers have come */
    Headers headers;
    bool takes_chunks; /* false for HTTP/1.0 */
    Addressee addressee;
    Route route;
    const Asset *asset; /* for TO_ASSET */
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

/* Takes the client's X-Request-Id as the id, if it is a plain word. */
void exchange_adopt_id(Exchange *exchange);

void exchange_leave_place(Exchange *exchange); /* if it has one */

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
