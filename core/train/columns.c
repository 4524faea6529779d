#include "core/train/columns.h"

#include <ctype.h>

#include "core/base/size.h"
#include "core/text/unicode.h"

typedef struct {
    const Table *table;
    Text wanted[2];      /* the parts of --columns; empty without it */
    const TableRow *top; /* the header, or else the first row that could be a pair */
    size_t n_below;      /* rows after it */
    Header header;       /* whether `top` is one; HEADER_AUTO while that is in doubt */
    size_t columns[2];
    Error *error;
} Picker;

bool columns_parse(const char *columns, Text parts[static 2]) {
    const char *comma = strchr(columns, ',');
    if (!comma || strchr(comma + 1, ','))
        return false;
    parts[0] = text_trim((Text){columns, (size_t)(comma - columns)});
    parts[1] = text_trim(text_of(comma + 1));
    return parts[0].size > 0 && parts[1].size > 0;
}

/* SIZE_MAX unless the text is all digits. */
static size_t whole_number(Text text) {
    enum { MOST_DIGITS = 15 };
    size_t number = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (!isdigit((unsigned char)text.data[i]) || i == MOST_DIGITS)
            return SIZE_MAX;
        number = 10 * number + (size_t)(text.data[i] - '0');
    }
    return text.size ? number : SIZE_MAX;
}

static bool is_by_name(Text wanted) {
    return wanted.size > 0 && whole_number(wanted) == SIZE_MAX;
}

/* The first column from `start` on that has this name, or SIZE_MAX. */
static size_t find_name(const TableRow *row, Text name, size_t start) {
    for (size_t i = start; i < row->n_cells; i++)
        if (header_names_equal(table_cell(row, i), name))
            return i;
    return SIZE_MAX;
}

/* The header. */

static bool has_names(const Picker *picker) {
    return is_by_name(picker->wanted[0]) || is_by_name(picker->wanted[1]);
}

/* A row with one cell cannot be a header or a pair. It may be a title. */
static bool find_top(Picker *picker) {
    const Table *table = picker->table;
    for (size_t i = 0; i < table->n_rows; i++)
        if (table_count_filled(&table->rows[i]) > 1) {
            picker->top = &table->rows[i];
            picker->n_below = table->n_rows - i - 1;
            return true;
        }
    return error_invalid(picker->error, "empty_corpus", NULL,
                         "%s has no row with two cells. Check --delimiter.", table->path);
}

/* How many rows, from the top one on, could be the header. */
static size_t count_near(const Picker *picker) {
    return size_min(picker->n_below + 1, HEADER_MOST_ROWS);
}

/* Whether it has the name that --columns gives, or text in a column that it numbers. */
static bool has_wanted(const TableRow *row, const Text wanted[static 2]) {
    Text name = wanted[is_by_name(wanted[1])];
    if (is_by_name(name))
        return find_name(row, name, 0) != SIZE_MAX;
    return table_cell(row, whole_number(wanted[0]) - 1).size > 0 ||
           table_cell(row, whole_number(wanted[1]) - 1).size > 0;
}

static void find_header(Picker *picker) {
    for (size_t i = 0; picker->wanted[0].size && i < count_near(picker); i++)
        if (table_count_filled(picker->top + i) > 1 &&
            has_wanted(picker->top + i, picker->wanted)) {
            picker->top += i;
            picker->n_below -= i;
            break;
        }
    if (has_names(picker))
        picker->header = HEADER_YES;
    if (picker->header == HEADER_AUTO)
        picker->header = header_guess(picker->top, picker->n_below + 1);
}

/* The top row may be a note, or name groups of columns. A repeat of it is for pairs.c. */
static bool check_for_lower_header(const Picker *picker) {
    for (const TableRow *row = picker->top + 1; row < picker->top + count_near(picker); row++) {
        Text source = table_cell(row, picker->columns[0]);
        if (header_is_usual_name(source) && find_name(picker->top, source, 0) == SIZE_MAX &&
            header_is_usual_name(table_cell(row, picker->columns[1])))
            return error_invalid(picker->error, "ambiguous_table", NULL,
                                 "%s: line %zu looks like a header, but there are cells above it. "
                                 "It has %s. Give two names from the true header as --columns "
                                 "SOURCE,TARGET, or --header no to learn from every row.",
                                 picker->table->path, row->line, table_list_cells(row).text);
    }
    return true;
}

static bool check_header(const Picker *picker) {
    const TableRow *top = picker->top;
    if (picker->header == HEADER_AUTO)
        return error_invalid(picker->error, "ambiguous_table", NULL,
                             "%s: line %zu, with \"%.*s\" and \"%.*s\", may be a header or the "
                             "first pair. Give --header yes or --header no.",
                             picker->table->path, top->line,
                             CELL_EXCERPT(table_cell(top, picker->columns[0])),
                             CELL_EXCERPT(table_cell(top, picker->columns[1])));
    return picker->header == HEADER_NO || picker->n_below > 0 ||
           error_invalid(picker->error, "empty_corpus", NULL,
                         "%s has a header, and no rows below it.", picker->table->path);
}

/* The columns. */

static bool find_column(Picker *picker, size_t side) {
    const TableRow *top = picker->top;
    Text wanted = picker->wanted[side];
    bool is_name = is_by_name(wanted);
    size_t column = is_name ? find_name(top, wanted, 0) : whole_number(wanted) - 1;
    picker->columns[side] = column;
    if (column >= top->n_cells)
        return error_invalid(picker->error, "invalid_table", NULL,
                             "%s has no column \"%.*s\" (--columns). Line %zu has %s.",
                             picker->table->path, CELL_EXCERPT(wanted), top->line,
                             table_list_cells(top).text);
    if (is_name && find_name(top, wanted, column + 1) != SIZE_MAX)
        return error_invalid(picker->error, "ambiguous_table", NULL,
                             "%s has two columns called \"%.*s\". Give --columns by number: %s.",
                             picker->table->path, CELL_EXCERPT(wanted), table_list_cells(top).text);
    return side == 0 || column != picker->columns[0] ||
           error_invalid(
               picker->error, "invalid_table", NULL,
               "--columns names column %zu of %s twice. Give the source, then the target.",
               column + 1, picker->table->path);
}

/* Not one that is blank throughout, nor the index that pandas writes, and may have read back. */
static bool could_be_a_side(const Picker *picker, size_t column) {
    Text name = table_cell(picker->top, column);
    if (picker->header == HEADER_YES &&
        (name.size == 0 || text_has_prefix(name, text_of("Unnamed: "))) &&
        column_is_numeric(picker->top + 1, picker->n_below, column))
        return false;
    for (size_t i = 0; i <= picker->n_below; i++)
        if (table_cell(picker->top + i, column).size > 0)
            return true;
    return false;
}

/* Whether it goes up by one from row to row. */
static bool numbers_the_rows(const Picker *picker, size_t column) {
    size_t first = whole_number(table_cell(picker->top + (picker->n_below > 0), column));
    for (size_t i = 1; first != SIZE_MAX && i < picker->n_below; i++)
        if (whole_number(table_cell(picker->top + 1 + i, column)) != first + i)
            return false;
    return first != SIZE_MAX && picker->n_below > 1;
}

/* The source is the left one, unless both names say otherwise. False if only one does. */
static bool order_by_names(Picker *picker) {
    if (picker->header != HEADER_YES)
        return true;
    size_t left = picker->columns[0], right = picker->columns[1];
    NameRole of_left = header_role(table_cell(picker->top, left));
    NameRole of_right = header_role(table_cell(picker->top, right));
    if (of_left == NAMES_TARGET && of_right == NAMES_SOURCE) {
        picker->columns[0] = right;
        picker->columns[1] = left;
    }
    return of_left == of_right || (of_left == NAMES_TARGET) == (of_right == NAMES_SOURCE);
}

static bool choose_columns(Picker *picker) {
    const TableRow *top = picker->top;
    size_t *columns = picker->columns, n_found = 0;
    if (picker->wanted[0].size)
        return find_column(picker, 0) && find_column(picker, 1);
    for (size_t i = 0; i < top->n_cells; i++)
        if (could_be_a_side(picker, i) && n_found++ < 2)
            columns[n_found - 1] = i;
    const char *doubt = NULL;
    if (n_found != 2)
        doubt = n_found > 2 ? "has more than two columns" : "has only one column of text";
    else if (numbers_the_rows(picker, columns[0]))
        doubt = "seems to number its rows, and to have only one other column";
    else if (!order_by_names(picker))
        doubt = "may have the target before the source";
    return !doubt ||
           error_invalid(picker->error, "ambiguous_table", NULL,
                         "%s %s. Say which to learn from with --columns SOURCE,TARGET, by "
                         "name or number. Line %zu has %s.",
                         picker->table->path, doubt, top->line, table_list_cells(top).text);
}

bool columns_find(const Table *table, const PairsFormat *format, Columns *columns, Error *error) {
    Picker picker = {table, .header = format->header, .error = error};
    if (format->columns)
        columns_parse(format->columns, picker.wanted);
    if (!find_top(&picker))
        return false;
    find_header(&picker);
    bool is_settled = has_names(&picker) || format->header == HEADER_NO;
    if (!choose_columns(&picker) || !(is_settled || check_for_lower_header(&picker)) ||
        !check_header(&picker))
        return false;
    *columns = (Columns){picker.top, .has_header = picker.header == HEADER_YES,
                         .are_given = format->columns != NULL,
                         .of_side = {picker.columns[0], picker.columns[1]}};
    return true;
}
