/* Which sites' pages may read our replies: --cors-origin, where an empty list means any. */
#pragma once

#include "server/options.h"

/* Refuses what no browser would ever send as its origin, such as one with a path. */
bool cors_validate(const StringList *origins, Error *error);

bool cors_allows_any(const StringList *origins);

/* The value for Access-Control-Allow-Origin, or NULL. `origin` is the request's, or NULL. */
const char *cors_grant(const StringList *origins, const char *origin);
