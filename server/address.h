/* An IPv4 or IPv6 address: how it is written, and how far away it is. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <sys/socket.h>

typedef enum { REACH_LOOPBACK, REACH_PRIVATE, REACH_PUBLIC } Reach;

typedef struct {
    char text[INET6_ADDRSTRLEN]; /* IPv4 is written as IPv4, even from an IPv6 socket */
    unsigned port;
    Reach reach; /* 0.0.0.0 and :: are public */
} Address;

Address address_of(const struct sockaddr *raw);
