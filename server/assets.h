/* The viewer's files, which server/embed.sh compiles in from server/web. */
#pragma once

#include "core/base/text.h"

typedef struct {
    const char *path; /* "/" for index.html; the rest are under "/viewer/" */
    const char *content_type;
    const char *hash; /* of the content, in double quotes */
    Text content;
} Asset;

extern const Asset ASSETS[]; /* ends with a NULL path */
