/*
 * Text files as people save them. The same text gives the same lines in any encoding, with any line
 * endings and in any Unicode normal form, so that how a corpus was saved never changes what it
 * teaches.
 */
#pragma once

#include "core/base/arena.h"
#include "core/base/text.h"

/* Valid UTF-8, with no BOM, NUL or white space at the end. Blank lines are kept, and empty. */
typedef struct {
    const char *path;
    Text *lines;
    size_t n_lines;
    size_t n_normalized;                        /* lines that NFC changed */
    size_t n_stray_returns, first_stray_return; /* lines with a lone CR, in a file of LFs */
} Lines;

typedef enum {
    /* In NFC. A CR ends a line only where no LF stands between two; elsewhere it is a space. */
    READING_CLEANED,
    /* Not normalized, and every CR ends a line. Runs that began so must resume so. */
    READING_VERBATIM,
} Reading;

/*
 * Splits UTF-8, UTF-16 or UTF-32 into lines, which point into `bytes` or `arena`. An error names
 * the file and the line, or says what the file is instead.
 */
bool lines_split(Arena *arena, const char *path, Text bytes, Reading reading, Lines *lines);

/*
 * Its two steps, for a table, whose cells must be found between them: NFC makes a semicolon of the
 * Greek question mark. The first leaves lines that are valid, but not trimmed or cleaned. The
 * second does that to one text, and makes it the line of that number, from 1.
 */
bool lines_cut(Arena *arena, const char *path, Text bytes, Reading reading, Lines *lines);
void lines_set(Arena *arena, Lines *lines, size_t number, Text line, Reading reading);

/* How many are not empty. */
size_t lines_count_filled(const Lines *lines);
