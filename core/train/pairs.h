/*
 * From a table to the two sides of a corpus. table.h finds its cells, and columns.h which of them
 * are wanted. What they took for granted, and the rows that were odd, are kept for the run to
 * print.
 */
#pragma once

#include "core/base/run.h"
#include "core/train/columns.h"

typedef struct {
    size_t count, first_line;
} RowCount;

/* How a table was read. */
typedef struct {
    const char *path; /* NULL if the corpus is not a table */
    Dialect dialect;
    bool has_header;
    size_t line;           /* of the header, or else of the first pair */
    size_t columns[2];     /* of the source and the target, from 0 */
    Text cells[2];         /* theirs in that line */
    RowCount ragged;       /* rows with another number of cells than that line */
    RowCount one_sided;    /* rows that were skipped for want of a source or a target */
    size_t first_indented; /* as Table has it */
} PairsLayout;

/*
 * Each side gets a line for each of the file's, so that their numbers agree: a pair's cell where
 * its row starts, and otherwise a blank. In run->kept.
 */
bool pairs_split(Run *run, const char *path, Text bytes, const PairsFormat *format, Lines *source,
                 Lines *target, PairsLayout *layout);

/* Refuses a table that has the other's two names the other way round. */
bool pairs_check_order(const PairsLayout *layout, const PairsLayout *other, Error *error);
