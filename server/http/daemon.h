/*
 * The listening socket, and libmicrohttpd on it, driving exchange.h.
 *
 * Each connection has a thread. So a request is straight-line code that may block, in the queue or
 * on a slow reader, and the gate, not the number of threads, bounds the work. We make the socket
 * ourselves so that a failure to listen can be explained.
 */
#pragma once

#include "server/http/address.h"
#include "server/server.h"

typedef struct {
    int socket;
    Address address; /* as bound: the port is never 0 */
} Listener;

/* Claims the port, so that one in use is found before models load. Clients are still refused. */
bool listener_bind(Listener *listener, const char *host, size_t port, Error *error);
bool listener_listen(const Listener *listener, Error *error);
void listener_close(Listener *listener);

typedef struct MHD_Daemon Daemon;

/* Takes connections from the listener, which stays the caller's. */
Daemon *daemon_start(Server *server, const Listener *listener, Error *error);

/* Refuses new connections from now on. Those that are open go on. */
void daemon_stop_accepting(Daemon *daemon);

/* After daemon_stop_accepting: closes every connection and waits for their threads. */
void daemon_stop(Daemon *daemon);
