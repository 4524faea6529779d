/*
 * An IPv4 or IPv6 address as text, and its scope, which decides whether a reply is worth
 * compressing and whether a server without a key deserves a warning.
 */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <sys/socket.h>

typedef enum { SCOPE_LOOPBACK, SCOPE_PRIVATE, SCOPE_PUBLIC } Scope;

typedef struct {
    char text[INET6_ADDRSTRLEN]; /* IPv4 is written as IPv4, even from an IPv6 socket */
    unsigned port;
    Scope scope; /* 0.0.0.0 and :: are public */
} Address;

Address address_of(const struct sockaddr *raw);
