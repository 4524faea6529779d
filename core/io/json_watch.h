/*
 * Counts jansson's failed allocations, many of which it does not report: its parser blames the text
 * or drops a character, and json_pack leaves out an optional value.
 */
#pragma once

#include <stddef.h>

/* Wraps jansson's allocator for the process. Call it before a second thread uses jansson. */
void json_watch_install(void);

/* The calling thread's failures so far. Distrust whatever jansson made while this rose. */
size_t json_watch_failures(void);
