/*
 * Who may use the server: the optional API key, and which sites' pages may read its replies (CORS).
 * Both are checked at the start, so that a slip does not leave the server open or unreachable.
 */
#pragma once

#include "server/cli/options.h"

/* Padded with zeros, so that comparing takes as long whatever its length. Empty: none is set. */
typedef struct {
    char padded[512];
} Key;

/* From --api-key or --api-key-file. No error quotes it. */
bool key_load(Key *key, const Options *options, Error *error);

bool key_is_set(const Key *key);

/* `authorization` is the header's value, or NULL. Always passes when no key is set. */
bool key_check(const Key *key, const char *authorization, Error *error);

/* `origins` are those of --cors-origin, where an empty list means any. */

/* Refuses what no browser would ever send as its origin, such as one with a path. */
bool cors_validate(const StringList *origins, Error *error);

bool cors_allows_any(const StringList *origins);

/* The value for Access-Control-Allow-Origin, or NULL. `origin` is the request's, or NULL. */
const char *cors_grant(const StringList *origins, const char *origin);
