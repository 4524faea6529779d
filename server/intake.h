/* From a request's headers to the end of its body. A reason to refuse goes in `exchange->error`. */
#pragma once

#include "server/exchange.h"

/* Returns whether to read the body. If not, the request is to be refused at once. */
bool intake_start(Exchange *exchange, const char *method, const char *path, const char *version);

/* Returns false if the body is refused and too long even to skip: the connection must end. */
bool intake_append(Exchange *exchange, const char *data, size_t size);

/* Whether the route exists and takes the request's method. */
bool intake_is_routed(const Exchange *exchange);
