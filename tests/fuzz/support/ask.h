/* Calls the API, and aborts unless the reply is what any reply must be. */
#pragma once

#include "api/api.h"

/* A service whose limits keep every request short. */
Service *ask_create_service(void);

/* Sends the body by the route's own method, reads the whole reply, and returns its status. */
int ask(const Service *service, const char *path, Text body);
