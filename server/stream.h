/* A reply that is sent as it is made, a block at a time, starting with what is prepared. */
#pragma once

#include "server/exchange.h"

/* `size` is that of the whole body, or REPLY_SIZE_UNKNOWN. Returns NULL if out of memory. */
struct MHD_Response *stream_create(Exchange *exchange, size_t size);
