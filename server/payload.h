/* A reply's body, whether the API makes it or it lies ready, compressed or not. */
#pragma once

#include "api/api.h"

typedef struct Gzip Gzip;

/* Set `reply`, which it then owns, or else `ready`. */
typedef struct {
    Reply *reply;
    Text ready; /* what is still to be read */
    Gzip *gzip;
} Payload;

/* Before the first read: in bytes, or REPLY_SIZE_UNKNOWN. */
size_t payload_size(const Payload *payload);

/* Before the first read. Does nothing, and says so, if there is no memory to spare. */
bool payload_compress(Payload *payload, Budget *budget);

/* As reply_read. */
ssize_t payload_read(Payload *payload, char *buffer, size_t capacity);

/* Leaves it empty. */
void payload_free(Payload *payload);
