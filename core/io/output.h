/*
 * Writing files so that a crash, a kill or a full disk leaves each one whole, old or new. A file is
 * written and synced under another name, and a rename, which is atomic, puts it in place.
 */
#pragma once

#include "core/io/file.h"

typedef struct {
    const char *path;
    const Text *parts; /* its content, end to end */
    size_t n_parts;
} OutputFile;

/*
 * Writes and syncs every file as PATH.incomplete, and only then renames them into place, in order.
 * Missing folders are made. A failure leaves no draft, and its error names the file and the cure.
 * The draft of a killed process is taken over by the next write, so a path has one writer at a
 * time.
 */
bool output_write_all(const OutputFile *files, size_t n_files, Error *error);

/* The same, and removes the `stale` paths, in order, between the last write and the first rename.
 */
bool output_replace(const OutputFile *files, size_t n_files, const char *const *stale,
                    size_t n_stale, Error *error);

/* Whether the file is on the disk already, with this content. */
bool output_is_unchanged(const OutputFile *file);

/* For callers with messages of their own: these two set errno on failure. */

/* Makes the folders above `path`. */
bool output_make_parents(Path path);

/* Makes them, then writes and syncs a new file, which is not atomic. */
bool output_create(Path path, const Text *parts, size_t n_parts);

/* Writes all of the text, however many calls that takes. */
bool output_write(int descriptor, Text text);
