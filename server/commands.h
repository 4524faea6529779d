/* What the program can be asked to do. server/main.c has the table. */
#pragma once

#include "server/options.h"

/* Returns once a signal has stopped the server, or at once if it could not start. */
bool command_serve(const Options *options, Error *error);

/* Fails with ERROR_CANCELLED if a signal stopped it. */
bool command_train(const Options *options, Error *error);

bool command_pull(const Options *options, Error *error);
bool command_health(const Options *options, Error *error);
