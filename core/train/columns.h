/*
 * Where a table has its pairs: which row is the header, and which columns are the source and the
 * target. What the table leaves in doubt is refused, with the flag that settles it.
 */
#pragma once

#include "core/train/header.h"
#include "core/train/pairs_format.h"

typedef struct {
    const TableRow *top; /* the header, or else the first row that could be a pair */
    bool has_header;
    bool are_given;    /* by --columns */
    size_t of_side[2]; /* the source's and the target's, from 0 */
} Columns;

bool columns_find(const Table *table, const PairsFormat *format, Columns *columns, Error *error);

/* Splits the value of --columns. False unless it has two parts. */
bool columns_parse(const char *columns, Text parts[static 2]);
