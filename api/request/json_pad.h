/*
 * Room for a request's first jansson values. A small request makes a hundred of them, and through
 * malloc they would take a tenth of its time. What does not fit still comes from malloc.
 *
 * A value made while a pad is in use must be released while that pad is in use, and by jansson:
 * not with free(), as the result of json_dumps would be.
 */
#pragma once

#include <stdalign.h>
#include <stddef.h>

typedef struct {
    size_t used; /* start from 0 */
    alignas(max_align_t) char bytes[8 * 1024];
} JsonPad;

/* Sets jansson's allocator for the process. With no pad in use it is still malloc and free. */
void json_pad_install(void);

/* Makes this the pad that the calling thread uses, and returns the one before. NULL is none. */
JsonPad *json_pad_use(JsonPad *pad);
