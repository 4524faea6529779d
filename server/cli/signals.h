/*
 * What SIGTERM and SIGINT do at each stage of a command: end the process at once while there is
 * nothing to lose, and later ask it to drain or to save a checkpoint.
 */
#pragma once

#include "core/base/error.h"

/* From now on either ends the process at once, with status 0, also as a container's process 1. */
bool signals_install(Error *error);

/* From now on either ends the process at once, as a failure. Process 1 would ignore them. */
void signals_abort(void);

/*
 * From now on they are only noted, and so is a hang-up, for the program to stop when it can. One
 * that comes over a second after the first ends it at once. A write that fails raises none.
 */
void signals_note(void);

/* The first that was noted, or 0. */
int signals_noted(void);

/* As a shell reports a process that a signal ended. */
static inline int signals_status(int number) {
    return 128 + number;
}

/* From now on they are kept for signals_wait instead. */
void signals_defer(void);

/* Whether one came, within `seconds`. */
bool signals_wait(double seconds);
