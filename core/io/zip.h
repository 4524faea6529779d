/*
 * Where the entries of a zip archive lie, so that those which are not compressed can be read in
 * place. No library does only that: libzip and libarchive keep the offsets to themselves, and
 * Debian's minizip misreads the 64-bit sizes of an archive over 4 GiB.
 */
#pragma once

#include "core/base/text.h"

typedef struct {
    Text bytes;
    size_t n_entries;
    size_t next; /* the offset of the next entry's record in the central directory */
} Zip;

typedef struct {
    Text name, content; /* within the archive's bytes */
    bool is_compressed;
} ZipEntry;

/* Finds the directory, which is at the end: so this fails for a file that is cut off. */
bool zip_open(Text bytes, Zip *zip);

/* Call it `n_entries` times. Fails if the entry is malformed, or reaches outside the bytes. */
bool zip_next(Zip *zip, ZipEntry *entry);
