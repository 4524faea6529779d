/* libmicrohttpd, with a thread for each connection, driving server/exchange.h. */
#pragma once

#include "server/listener.h"
#include "server/server.h"

typedef struct MHD_Daemon Daemon;

/* Takes connections from the listener, which stays the caller's. */
Daemon *daemon_start(Server *server, const Listener *listener, Error *error);

/* Refuses new connections from now on. Those that are open go on. */
void daemon_stop_accepting(Daemon *daemon);

/* After daemon_stop_accepting: closes every connection and waits for their threads. */
void daemon_stop(Daemon *daemon);
