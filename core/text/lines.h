/* Text files as people save them. */
#pragma once

#include "core/base/arena.h"
#include "core/base/text.h"

/* Valid UTF-8, with no BOM, NUL or white space at the end. Blank lines are kept, and empty. */
typedef struct {
    const char *path;
    Text *lines;
    size_t n_lines;
    size_t first_lone_return; /* the line that a CR ends in a file that has LFs too; or 0 */
} Lines;

/*
 * Splits UTF-8, UTF-16 or UTF-32 at LF, CRLF and CR. The lines point into `bytes` or `arena`. An
 * error names the file and the line, or says what the file is instead.
 */
bool lines_split(Arena *arena, const char *path, Text bytes, Lines *lines);
