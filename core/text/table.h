/*
 * Tables as spreadsheets and scripts save them: from lines to rows of cells, by libcsv.
 *
 * No file says what separates its cells, or what its quotes mean. A spreadsheet puts quotes around
 * a cell, and doubles those in it; in the tab-separated files of most corpora they are just part of
 * a sentence. So each reading is tried, and a file that more than one would fit is refused, with
 * the flag that settles it.
 */
#pragma once

#include "core/base/size.h"
#include "core/text/lines.h"

typedef enum { QUOTES_AUTO, QUOTES_CSV, QUOTES_TEXT } Quotes;

typedef struct {
    char delimiter; /* 0: find it */
    Quotes quotes;
} Dialect;

typedef struct {
    const Text *cells; /* unquoted and trimmed; they may hold line breaks */
    size_t n_cells;
    size_t line; /* where it starts, from 1 */
} TableRow;

typedef struct {
    const char *path;
    Dialect dialect; /* QUOTES_AUTO if no cell starts with a quote, so that it does not matter */
    TableRow *rows;  /* those that are not blank */
    size_t n_rows;
    size_t first_indented; /* the line of the first cell that lost an indentation, or 0 */
} Table;

/* `lines` are from lines_cut, and lose a first line of "sep=;". The table lives in the arena. */
bool table_read(Arena *arena, Lines *lines, Dialect given, Table *table);

/* Empty if the row is too short to have it. */
Text table_cell(const TableRow *row, size_t column);

/* How many of its cells are not blank. */
size_t table_count_filled(const TableRow *row);

/* For messages. 1 "id", 2 "en", 3 "de"; and the start of one cell, for "%.*s". */
WordList table_list_cells(const TableRow *row);
#define CELL_EXCERPT(cell) (int)size_min((cell).size, 40), (cell).data

/* Digits, perhaps with a sign and a point. */
bool table_is_number(Text cell);

/* From "tab", "\t", "comma", "semicolon" or a punctuation mark; 0 for anything else. */
char table_parse_delimiter(const char *word);
