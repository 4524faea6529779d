/*
 * Reading files that users bring. They are mapped, so that a large one costs no copy. The usual
 * accidents, such as a dangling link, a Git LFS pointer or a saved web page, are told apart here,
 * and every error names the file and the cure.
 */
#pragma once

#include <jansson.h>
#include <limits.h>

#include "core/base/arena.h"
#include "core/base/text.h"

/* Holds "folder/name". One too long for the system is left empty, which no file is called. */
typedef struct {
    char text[PATH_MAX];
} Path;

Path path_join(const char *folder, const char *name);

/* Whether a name from a file or a hub stays below its folder: no part is empty, "." or "..". */
bool path_is_inside(const char *name);

/* Whether anything has this name, a dangling link included: opening it then explains. */
bool file_exists(const char *path);

/* A whole regular file, read-only. `data` is not NULL even when the file is empty. */
typedef Text MappedFile;

bool file_map(const char *path, MappedFile *file, Error *error);
void file_unmap(MappedFile *file); /* accepts a zeroed one */

/* Drops the pages of a part of a mapped file from memory. Any other memory would be zeroed. */
void file_evict(Text part);

/* A copy of a file, or of all that comes through a pipe; `data` is NULL on failure. */
Text file_read(const char *path, Arena *arena);

/* Whether this is HTML, which a browser or a proxy may have saved in a file's place. */
bool file_is_web_page(Text text);

/*
 * A JSON file's object or array, which the caller releases, or NULL. A BOM is skipped, strings may
 * hold NUL, and Python's numbers are read as by json_value_parse.
 */
json_t *file_read_json(const char *path, Error *error);
