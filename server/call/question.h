/*
 * What the two arguments of `attnd call` ask. They are checked before any model is loaded, so that
 * a slip costs no download.
 */
#pragma once

#include "server/cli/options.h"

typedef struct {
    const char *method, *path;
    Text body; /* `data` is NULL if the requests come from standard input */
} Question;

/* `route` may leave out "/" or "/v1/". `json` is a body, or @FILE. Either may be NULL. */
bool question_read(const char *route, const char *json, Arena *arena, Question *question);
