#include "core/text/table.h"

#include <csv.h>
#include <ctype.h>
#include <stdio.h>
#include <strings.h>

#include "core/base/size.h"
#include "core/text/unicode.h"

static bool has(Text text, char c) {
    return memchr(text.data, c, text.size);
}

Text table_cell(const TableRow *row, size_t column) {
    return column < row->n_cells ? row->cells[column] : text_of("");
}

size_t table_count_filled(const TableRow *row) {
    size_t count = 0;
    for (size_t i = 0; i < row->n_cells; i++)
        count += table_cell(row, i).size > 0;
    return count;
}

WordList table_list_cells(const TableRow *row) {
    WordList list = {0};
    for (size_t i = 0; i < row->n_cells; i++) {
        char item[80];
        snprintf(item, sizeof item, "%zu \"%.*s\"", i + 1, CELL_EXCERPT(table_cell(row, i)));
        word_list_add(&list, item);
    }
    return list;
}

bool table_is_number(Text cell) {
    for (size_t i = 0; i < cell.size; i++)
        if (!strchr("0123456789.-", cell.data[i]))
            return false;
    return cell.size > 0 && isdigit((unsigned char)cell.data[cell.size - 1]);
}

char table_parse_delimiter(const char *word) {
    static const char *const NAMES[][2] = {
        {"tab", "\t"}, {"\\t", "\t"}, {"comma", ","}, {"semicolon", ";"}};
    for (size_t i = 0; i < COUNT_OF(NAMES); i++)
        if (strcasecmp(word, NAMES[i][0]) == 0)
            word = NAMES[i][1];
    bool is_mark = *word == '\t' || (ispunct((unsigned char)*word) && *word != '"');
    return is_mark && !word[1] ? *word : '\0';
}

/* One reading of a file. */

typedef struct {
    Table table;
    size_t bad_line; /* where the row starts whose quoting is broken, and the table ends; or 0 */
    TableRow row;    /* the one that is being read */
    Text *next_cell;
    char *next_byte;
} Parse;

static void on_cell(void *data, size_t size, void *context) {
    Parse *parse = context;
    *parse->next_cell++ = text_trim((Text){size ? memcpy(parse->next_byte, data, size) : "", size});
    parse->next_byte += size;
    parse->row.n_cells++;
}

static void on_row(int ending, void *context) {
    (void)ending;
    Parse *parse = context;
    if (table_count_filled(&parse->row) > 0)
        parse->table.rows[parse->table.n_rows++] = parse->row;
    parse->row = (TableRow){parse->next_cell};
}

static int is_line_feed(unsigned char c) {
    return c == '\n';
}

static bool make_room(Arena *arena, const Lines *lines, char delimiter, Parse *parse) {
    size_t n_bytes = lines->n_lines, n_cells = lines->n_lines;
    for (const Text *line = lines->lines; line < lines->lines + lines->n_lines; line++) {
        n_bytes += line->size;
        for (size_t i = 0; i < line->size; i++)
            n_cells += line->data[i] == delimiter;
    }
    parse->table.rows = arena_alloc(arena, lines->n_lines, sizeof(TableRow));
    parse->row.cells = parse->next_cell = arena_alloc(arena, n_cells, sizeof(Text));
    return (parse->next_byte = arena_alloc(arena, n_bytes, 1)) != NULL;
}

static bool feed(struct csv_parser *parser, Text line, Parse *parse) {
    while (line.size > 0 && strchr(" \r", line.data[line.size - 1]))
        line.size--;
    return csv_parse(parser, line.data, line.size, on_cell, on_row, parse) == line.size &&
           csv_parse(parser, "\n", 1, on_cell, on_row, parse) == 1;
}

/* It has no rows if memory runs out. */
static Parse parse_as(Arena *arena, const Lines *lines, char delimiter, Quotes quotes) {
    Parse parse = {{lines->path, {delimiter, quotes}}};
    if (!make_room(arena, lines, delimiter, &parse))
        return parse;
    struct csv_parser parser;
    csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL);
    csv_set_blk_size(&parser, 64 * KIB);
    csv_set_delim(&parser, (unsigned char)delimiter);
    csv_set_quote(&parser, quotes == QUOTES_CSV ? '"' : '\0'); /* no line has a NUL */
    csv_set_term_func(&parser, is_line_feed);
    bool ok = true;
    for (size_t i = 0; ok && i < lines->n_lines; i++) {
        if (!parse.row.line)
            parse.row.line = i + 1;
        ok = feed(&parser, lines->lines[i], &parse);
    }
    if (!ok || csv_fini(&parser, NULL, NULL, NULL) != 0)
        parse.bad_line = parse.row.line;
    if (csv_error(&parser) == CSV_ENOMEM)
        error_no_memory(arena->error);
    csv_free(&parser);
    return parse;
}

/* What its quotes mean. */

static bool is_even(const Table *table) {
    for (size_t i = 1; i < table->n_rows; i++)
        if (table->rows[i].n_cells != table->rows[0].n_cells)
            return false;
    return true;
}

/* Of the cells of a table whose quotes were read as text. */
typedef struct {
    size_t first_opening; /* the line of the first that starts with a quote, or 0 */
    size_t n_wrapped;     /* that start and end with one */
    size_t n_bare;        /* other cells, but for blanks and numbers, which nobody quotes */
    bool has_doubled;     /* a wrapped cell has "" in it */
    bool defies_commas;   /* a wrapped cell has no comma, or a bare one has */
} QuoteSurvey;

static QuoteSurvey survey_quotes(const Table *table) {
    QuoteSurvey survey = {0};
    for (const TableRow *row = table->rows; row < table->rows + table->n_rows; row++)
        for (size_t i = 0; i < row->n_cells; i++) {
            Text cell = table_cell(row, i);
            if (cell.size == 0 || table_is_number(cell))
                continue;
            bool opens = cell.data[0] == '"';
            bool is_wrapped = opens && cell.size > 1 && cell.data[cell.size - 1] == '"';
            if (opens && !survey.first_opening)
                survey.first_opening = row->line;
            survey.n_wrapped += is_wrapped;
            survey.n_bare += !is_wrapped;
            survey.has_doubled |= is_wrapped && memmem(cell.data + 1, cell.size - 2, "\"\"", 2);
            survey.defies_commas |= is_wrapped != has(cell, ',');
        }
    return survey;
}

static bool any_cell_has(const Table *table, char c) {
    for (const TableRow *row = table->rows; row < table->rows + table->n_rows; row++)
        for (size_t i = 0; i < row->n_cells; i++)
            if (has(row->cells[i], c))
                return true;
    return false;
}

/* Whether tab-separated cells that can be read as quoted show signs that a program quoted them. */
static bool is_quoted_on_purpose(const Table *quoted, const Table *plain, QuoteSurvey survey) {
    if (any_cell_has(quoted, '"'))
        return true;
    /* Two stray quotes would also join the cells between them. */
    if (any_cell_has(quoted, '\n') || any_cell_has(quoted, '\t'))
        return is_even(quoted) && !is_even(plain);
    return survey.n_bare == 0 || !survey.defies_commas;
}

/* With this delimiter, the likelier reading of its quotes. `doubt` says what is wrong with it. */
static Table read_quotes(Arena *arena, const Lines *lines, Dialect given, Error *doubt) {
    Table plain = parse_as(arena, lines, given.delimiter, QUOTES_TEXT).table;
    QuoteSurvey survey = survey_quotes(&plain);
    if (!survey.first_opening)
        plain.dialect.quotes = QUOTES_AUTO;
    if (!survey.first_opening || given.quotes == QUOTES_TEXT)
        return plain;
    Parse quoted = parse_as(arena, lines, given.delimiter, QUOTES_CSV);
    bool may_be_text = given.quotes == QUOTES_AUTO && given.delimiter == '\t';
    if (quoted.bad_line) {
        if (!may_be_text || survey.has_doubled || survey.n_wrapped > survey.n_bare)
            error_record(doubt, ERROR_INVALID, "invalid_table", NULL,
                         "%s: the row at line %zu has a quote that is not closed, or not doubled. "
                         "A cell with quotes is written \"Say \"\"hi\"\"\". Mend it, or give "
                         "--quotes text if quotes are only part of the sentences.",
                         lines->path, quoted.bad_line);
        return plain;
    }
    if (may_be_text && !is_quoted_on_purpose(&quoted.table, &plain, survey))
        error_record(
            doubt, ERROR_INVALID, "ambiguous_table", NULL,
            "%s: a cell in line %zu starts with a quote, which may wrap the cell or belong "
            "to its sentence. Give --quotes csv to take such quotes off, or --quotes text "
            "to keep them.",
            lines->path, survey.first_opening);
    return quoted.table;
}

/* What separates its cells. */

typedef enum { FIT_NONE, FIT_ROUGH, FIT_EXACT } Fit;

static Fit try_delimiter(Arena *arena, const Lines *lines, Dialect dialect) {
    ArenaMark mark = arena_mark(arena);
    Error doubt = {0};
    Table table = read_quotes(arena, lines, dialect, &doubt);
    size_t n_split = 0, n_pairs = 0;
    for (size_t i = 0; i < table.n_rows; i++) {
        n_split += table.rows[i].n_cells > 1;
        n_pairs += table_count_filled(&table.rows[i]) > 1;
    }
    bool is_exact = is_even(&table) && doubt.kind == ERROR_NONE;
    arena_release(arena, mark);
    if (n_pairs == 0 || 2 * n_split <= table.n_rows)
        return FIT_NONE;
    return is_exact ? FIT_EXACT : FIT_ROUGH;
}

/* Sentences have commas and semicolons of their own, but no tabs. */
static bool find_delimiter(Arena *arena, const Lines *lines, Dialect *dialect) {
    dialect->delimiter = '\t';
    if (try_delimiter(arena, lines, *dialect) != FIT_NONE)
        return true;
    Fit commas = try_delimiter(arena, lines, (Dialect){',', dialect->quotes});
    Fit semicolons = try_delimiter(arena, lines, (Dialect){';', dialect->quotes});
    dialect->delimiter = commas > semicolons ? ',' : ';';
    if (commas != semicolons)
        return true;
    if (commas == FIT_NONE)
        return error_invalid(arena->error, "invalid_table", NULL,
                             "%s is not a table: most of its lines have no two cells between tabs, "
                             "commas or semicolons. Name its separator with --delimiter, or give "
                             "two files as --source and --target.",
                             lines->path);
    return error_invalid(arena->error, "ambiguous_table", NULL,
                         "%s could be split at its commas or at its semicolons. Give --delimiter "
                         "comma or --delimiter semicolon.",
                         lines->path);
}

/* Excel takes a first line of "sep=;" to name the delimiter. Returns it, and blanks the line. */
static char take_declared_delimiter(Lines *lines) {
    Text line = lines->n_lines ? lines->lines[0] : text_of("");
    size_t start = text_has_prefix(line, text_of("\"")), at = start + strlen("sep=");
    if (line.size <= at || strncasecmp(line.data + start, "sep=", strlen("sep=")) != 0)
        return '\0';
    char delimiter = table_parse_delimiter((char[]){line.data[at], '\0'});
    if (delimiter)
        lines->lines[0].size = 0;
    return delimiter;
}

/* JSON has commas and quotes too. A table of JSON texts has a tab between them, or quotes them. */
static bool is_json(Text line) {
    return !has(line, '\t') &&
           (text_has_prefix(line, text_of("{\"")) || text_has_prefix(line, text_of("[{")));
}

/* One space is a slip, or a habit after commas. More may be meant, as in code or verse. */
static bool has_indented_cell(Text line, char delimiter) {
    line.size = spaces_before(line, line.size, 0);
    for (size_t at = 0; at < line.size; at++) {
        if (at > 0 && line.data[at - 1] != delimiter)
            continue;
        Text rest = text_slice(line, at + (line.data[at] == '"'), line.size);
        if (text_has_prefix(rest, text_of("  ")) ||
            (delimiter != '\t' && text_has_prefix(rest, text_of("\t"))))
            return true;
    }
    return false;
}

bool table_read(Arena *arena, Lines *lines, Dialect given, Table *table) {
    if (lines_count_filled(lines) == 0)
        return error_invalid(arena->error, "empty_corpus", NULL, "%s has no text.", lines->path);
    if (!given.delimiter && is_json(lines->lines[0]))
        return error_invalid(
            arena->error, "invalid_table", NULL,
            "%s is JSON, not a table. Convert it, as with jq -r '[.en, .de] | @csv'.", lines->path);
    char declared = take_declared_delimiter(lines);
    if (!given.delimiter)
        given.delimiter = declared;
    if (!given.delimiter && !find_delimiter(arena, lines, &given))
        return false;
    *table = read_quotes(arena, lines, given, arena->error);
    for (size_t i = 0; i < lines->n_lines && !table->first_indented; i++)
        if (has_indented_cell(lines->lines[i], given.delimiter))
            table->first_indented = i + 1;
    return arena->error->kind == ERROR_NONE;
}
