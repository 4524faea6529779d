/*
 * Whether a table's first row names its columns or is its first pair. Nothing marks a header, so
 * this goes by the words that headers use, and by how the row differs from those below it.
 */
#pragma once

#include "core/text/table.h"

typedef enum { HEADER_AUTO, HEADER_YES, HEADER_NO } Header;

/* How far down a header is looked for, since a title or comments may stand above it. */
enum { HEADER_MOST_ROWS = 10 };

/* Of `rows[0]`, which has two cells or more, given the rest. HEADER_AUTO if it could be either. */
Header header_guess(const TableRow *rows, size_t n_rows);

/* Whether it is made of words that headers often use, as "text_en" is. */
bool header_is_usual_name(Text cell);

/* Which side a column's name speaks of. */
typedef enum { NAMES_NEITHER, NAMES_SOURCE, NAMES_TARGET } NameRole;
NameRole header_role(Text name);

/* Whether the column has numbers in these rows, and nothing else but blanks. */
bool column_is_numeric(const TableRow *rows, size_t n_rows, size_t column);

/* Names are compared without regard to the case of ASCII letters. */
bool header_names_equal(Text a, Text b);
