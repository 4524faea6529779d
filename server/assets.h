/* The files that server/embed.sh compiles in: the viewer's, and a model's. */
#pragma once

#include "core/families/folder.h"

typedef struct {
    const char *path; /* "/" for index.html; the rest are under "/viewer/" */
    const char *content_type;
    const char *hash; /* of the content, in double quotes */
    Text content;
} Asset;

extern const Asset ASSETS[]; /* of server/web; ends with a NULL path */

extern const EmbeddedFolder ASSET_DATES; /* server/dates */
