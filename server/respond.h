/* Hands a dispatched request's reply to libmicrohttpd, with its headers. */
#pragma once

#include "server/exchange.h"

/* Returns false if the connection must end with no reply. */
bool respond(Exchange *exchange);
