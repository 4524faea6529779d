/*
 * The bodies of requests and replies. A Buffer holds bytes, and counts them against the memory
 * budget. A Payload is read as a stream, whether the API makes it or it lies ready, and is
 * compressed on the way if that is wanted.
 */
#pragma once

#include "api/api.h"

/* Bytes charged to the process's budget. Start from `(Buffer){.budget = ...}`. */
typedef struct {
    Budget *budget;
    char *data;
    size_t size, capacity;
} Buffer;

/* Grows it to at least `capacity` bytes in all, or leaves it as it was. */
bool buffer_reserve(Buffer *buffer, size_t capacity, Error *error);

/* Gives back the room past `size`, if it can. */
void buffer_trim(Buffer *buffer);

/* Leaves it empty, and ready to be used again. */
void buffer_free(Buffer *buffer);

typedef struct Gzip Gzip;

/* A reply's body. Set `reply`, which it then owns, or else `ready`. */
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
