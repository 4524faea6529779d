/* Bytes on their way in or out, charged to the process's budget. */
#pragma once

#include "core/base/budget.h"

/* Start from `(Buffer){.budget = ...}`. */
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
