/* The listening socket. We make it ourselves so that a failure can be explained. */
#pragma once

#include "core/base/error.h"
#include "server/address.h"

typedef struct {
    int socket;
    Address address; /* as bound: the port is never 0 */
} Listener;

/* Claims the port, so that one in use is found before models load. Clients are still refused. */
bool listener_bind(Listener *listener, const char *host, size_t port, Error *error);
bool listener_listen(const Listener *listener, Error *error);
void listener_close(Listener *listener);
