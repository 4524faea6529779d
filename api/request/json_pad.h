/*
 * Room for a request's first jansson values. A small request makes a hundred of them, and through
 * malloc they would take a tenth of its time. What does not fit still comes from malloc, and is
 * counted against the request's memory limit, past which the allocation fails.
 *
 * A value made while a pad is in use must be released while that pad is in use, and by jansson:
 * not with free(), as the result of json_dumps would be.
 */
#pragma once

#include <stdalign.h>

#include "core/base/run.h"

typedef struct {
    size_t used;      /* start from 0 */
    Run *run;         /* that pays for what does not fit, or NULL */
    size_t n_charged; /* to its budget; the owner returns them when the values are gone */
    size_t n_unspent; /* of those */
    alignas(max_align_t) char bytes[8 * 1024];
} JsonPad;

/* Sets jansson's allocator for the process. With no pad in use it is still malloc and free. */
void json_pad_install(void);

/* Makes this the pad that the calling thread uses, and returns the one before. NULL is none. */
JsonPad *json_pad_use(JsonPad *pad);
