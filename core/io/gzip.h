/* Files that were compressed with gzip, whatever they are called. */
#pragma once

#include "core/base/arena.h"
#include "core/base/text.h"

/*
 * What `bytes` unpack to, in the arena; or they themselves, if they are not gzip's. Members that
 * were joined with cat are read in turn. `data` is NULL on failure, and the error names `path`.
 */
Text gzip_unpack(Arena *arena, const char *path, Text bytes);
