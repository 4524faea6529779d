/* SIGTERM and SIGINT, as events that the main thread waits for. */
#pragma once

#include "core/base/error.h"

/* From now on either ends the process at once, with status 0, also as a container's process 1. */
bool signals_install(Error *error);

/* From now on either ends the process at once, as a failure. Process 1 would ignore them. */
void signals_abort(void);

/* From now on they are kept for signals_wait instead. */
void signals_defer(void);

/* Whether one came, within `seconds`. */
bool signals_wait(double seconds);
