#include "core/train/pairs.h"

#include "core/base/size.h"

/*
 * A delimiter in a cell that was not quoted pushes the row's later cells to the right. But where
 * --columns picks from tab-separated columns that nothing names, some rows may just have more.
 */
static bool check_width(const Table *table, const Columns *columns, const TableRow *row,
                        Error *error) {
    const TableRow *top = columns->top;
    bool may_vary = table->dialect.delimiter == '\t' && !columns->has_header;
    if (row->n_cells <= top->n_cells || (may_vary && columns->are_given))
        return true;
    for (size_t i = size_max(columns->of_side[0], columns->of_side[1]) + 1; i < row->n_cells; i++)
        if (table_cell(row, i).size > 0)
            return error_invalid(
                error, "invalid_table", NULL,
                "%s: line %zu has %zu cells, but line %zu has %zu. Put a cell that holds the "
                "delimiter in quotes, or %s. The cells are %s.",
                table->path, row->line, row->n_cells, top->line, top->n_cells,
                may_vary ? "give --columns 1,2 to leave the rest out" : "check --delimiter",
                table_list_cells(row).text);
    return true;
}

/* Tables that were joined with cat have a header each, perhaps with its names swapped. */
static bool repeats_header(const Columns *columns, const TableRow *row, bool is_swapped) {
    const size_t *at = columns->of_side;
    return columns->has_header &&
           header_names_equal(table_cell(row, at[is_swapped]), table_cell(columns->top, at[0])) &&
           header_names_equal(table_cell(row, at[!is_swapped]), table_cell(columns->top, at[1]));
}

static bool start_side(Arena *arena, const Lines *file, size_t column, Lines *side) {
    *side = (Lines){.path = arena_printf(arena, "%s (column %zu)", file->path, column + 1),
                    .lines = arena_alloc(arena, file->n_lines, sizeof(Text)),
                    .n_lines = file->n_lines};
    for (size_t i = 0; side->lines && i < side->n_lines; i++)
        side->lines[i] = text_of("");
    return side->path && side->lines;
}

/* A cell becomes one line, with a space for each line break. */
static void take_cell(Arena *arena, const TableRow *row, size_t column, Lines *side) {
    Text cell = table_cell(row, column);
    char *line = arena_copy(arena, cell.data, cell.size);
    for (char *at = line; at && (at = strchr(at, '\n'));)
        *at = ' ';
    if (line)
        lines_set(arena, side, row->line, (Text){line, cell.size}, READING_CLEANED);
}

static void note_row(RowCount *rows, const TableRow *row) {
    if (rows->count++ == 0)
        rows->first_line = row->line;
}

static bool is_pair(const Columns *columns, const TableRow *row) {
    return table_cell(row, columns->of_side[0]).size && table_cell(row, columns->of_side[1]).size;
}

/* A row that lacks a side may be a title or a total, so its words stay out of the vocabulary. */
static bool take_rows(Run *run, const Table *table, const Columns *columns,
                      Lines *const sides[static 2], PairsLayout *layout) {
    const TableRow *first = columns->has_header ? columns->top : table->rows;
    for (const TableRow *row = first; row < table->rows + table->n_rows; row++) {
        if (!check_width(table, columns, row, &run->error))
            return false;
        if (repeats_header(columns, row, false))
            continue;
        if (repeats_header(columns, row, true))
            return run_invalid(run, "invalid_table", NULL,
                               "%s: line %zu has the names of line %zu the other way round, as if "
                               "two tables were joined. Give all rows one order.",
                               table->path, row->line, columns->top->line);
        if (row->n_cells != columns->top->n_cells)
            note_row(&layout->ragged, row);
        if (!is_pair(columns, row)) {
            note_row(&layout->one_sided, row);
            continue;
        }
        for (size_t side = 0; side < 2; side++)
            take_cell(&run->kept, row, columns->of_side[side], sides[side]);
    }
    if (lines_count_filled(sides[0]) == 0)
        return run_invalid(run, "empty_corpus", NULL,
                           "%s has no row with text in both column %zu and column %zu (--columns).",
                           table->path, columns->of_side[0] + 1, columns->of_side[1] + 1);
    return run_ok(run);
}

static bool pick(Run *run, Lines *file, const PairsFormat *format, Lines *const sides[static 2],
                 PairsLayout *layout) {
    Dialect dialect = {table_parse_delimiter(format->delimiter ? format->delimiter : ""),
                       format->quotes};
    Table table;
    Columns columns;
    if (!table_read(&run->scratch, file, dialect, &table) ||
        !columns_find(&table, format, &columns, &run->error))
        return false;
    *layout = (PairsLayout){file->path, table.dialect, columns.has_header, columns.top->line,
                            .first_indented = table.first_indented};
    for (size_t side = 0; side < 2; side++) {
        size_t column = layout->columns[side] = columns.of_side[side];
        Text cell = table_cell(columns.top, column);
        layout->cells[side] = (Text){arena_copy(&run->kept, cell.data, cell.size), cell.size};
        if (!start_side(&run->kept, file, column, sides[side]))
            return false;
    }
    return take_rows(run, &table, &columns, sides, layout);
}

bool pairs_split(Run *run, const char *path, Text bytes, const PairsFormat *format, Lines *source,
                 Lines *target, PairsLayout *layout) {
    ArenaMark mark = arena_mark(&run->scratch);
    Lines file;
    bool ok = lines_cut(&run->scratch, path, bytes, READING_CLEANED, &file) &&
              pick(run, &file, format, (Lines *[]){source, target}, layout);
    arena_release(&run->scratch, mark);
    return ok;
}

bool pairs_check_order(const PairsLayout *layout, const PairsLayout *other, Error *error) {
    const Text *names = layout->cells, *others = other->cells;
    if (!layout->has_header || !other->has_header || header_names_equal(names[0], others[0]) ||
        !(header_names_equal(names[0], others[1]) || header_names_equal(names[1], others[0])))
        return true;
    return error_invalid(error, "ambiguous_table", NULL,
                         "The source would be \"%.*s\" in %s, but \"%.*s\" in %s. Give --columns "
                         "SOURCE,TARGET by name.",
                         CELL_EXCERPT(others[0]), other->path, CELL_EXCERPT(names[0]),
                         layout->path);
}
