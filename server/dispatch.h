/* From a request that has arrived to its status, content type and payload. */
#pragma once

#include "server/exchange.h"

/* Returns false if there is no memory even for an error. */
bool dispatch(Exchange *exchange);

/* Replaces the reply with the JSON form of `exchange->error`. Returns as dispatch does. */
bool dispatch_refusal(Exchange *exchange);
