#include "core/train/header.h"

#include <ctype.h>
#include <strings.h>

#include "core/base/size.h"

/* Each list has a space after every word. */
static const char SOURCE_WORDS[] = "source src input original prompt question front ";
static const char TARGET_WORDS[] = "target tgt trg output translation completion answer back ";
static const char OTHER_WORDS[] =
    "text texts sentence sentences word words phrase term language lang reference response summary "
    "label id index unnamed column col note notes comment score split "
    "arabic chinese czech danish dutch english finnish french german greek hebrew hindi hungarian "
    "italian japanese korean latin norwegian polish portuguese romanian russian spanish swedish "
    "turkish ukrainian vietnamese "
    "deutsch englisch français anglais español inglés italiano português nederlands "
    "ar cs da de el en es fi fr he hi hu it ja ko nl pl pt ro ru sv tr uk vi zh us gb br cn "
    "ara deu eng fra ita jpn por rus spa zho ";

bool header_names_equal(Text a, Text b) {
    return a.size == b.size && strncasecmp(a.data, b.data, a.size) == 0;
}

static bool is_listed(const char *list, Text word) {
    for (size_t size; *list; list += size + 1) {
        size = strcspn(list, " ");
        if (header_names_equal((Text){list, size}, word))
            return true;
    }
    return false;
}

static bool is_letter(char c) {
    return isalpha((unsigned char)c) || c & 0x80;
}

/* Counts of a cell's runs of letters. */
typedef struct {
    size_t n_all, n_known, n_source, n_target;
} Words;

static Words count_words(Text cell) {
    Words words = {0};
    for (size_t start = 0, end = 0; start < cell.size; start = ++end) {
        while (end < cell.size && is_letter(cell.data[end]))
            end++;
        Text word = text_slice(cell, start, end);
        bool is_source = is_listed(SOURCE_WORDS, word), is_target = is_listed(TARGET_WORDS, word);
        words.n_all += word.size > 0;
        words.n_known += is_source || is_target || is_listed(OTHER_WORDS, word);
        words.n_source += is_source;
        words.n_target += is_target;
    }
    return words;
}

static bool ends_as_a_sentence(Text cell) {
    static const char *const MARKS[] = {".", "?", "!", "。", "？", "！"};
    for (size_t i = 0; i < COUNT_OF(MARKS); i++) {
        size_t start = cell.size - size_min(strlen(MARKS[i]), cell.size);
        if (text_equals(text_slice(cell, start, cell.size), text_of(MARKS[i])))
            return true;
    }
    return false;
}

static bool is_label(Text cell) {
    enum { LONGEST = 48, MOST_WORDS = 4 };
    if (cell.size > LONGEST || ends_as_a_sentence(cell))
        return false;
    size_t n_words = count_words(cell).n_all;
    return n_words > 0 && n_words <= MOST_WORDS;
}

bool header_is_usual_name(Text cell) {
    Words words = count_words(cell);
    return is_label(cell) && words.n_known == words.n_all;
}

/* Blank cells aside. */
static bool has_only(const TableRow *row, bool (*is_such)(Text cell)) {
    for (size_t i = 0; i < row->n_cells; i++)
        if (row->cells[i].size > 0 && !is_such(row->cells[i]))
            return false;
    return true;
}

NameRole header_role(Text name) {
    Words words = count_words(name);
    if (words.n_source == words.n_target)
        return NAMES_NEITHER;
    return words.n_source > words.n_target ? NAMES_SOURCE : NAMES_TARGET;
}

bool column_is_numeric(const TableRow *rows, size_t n_rows, size_t column) {
    size_t n_numbers = 0;
    for (size_t i = 0; i < n_rows; i++) {
        Text cell = table_cell(&rows[i], column);
        if (cell.size > 0 && !table_is_number(cell))
            return false;
        n_numbers += cell.size > 0;
    }
    return n_numbers > 0;
}

/* A label above numbers, or the blank that pandas and R write above their index. */
static bool heads_numbers(const TableRow *rows, size_t n_rows) {
    for (size_t i = 0; i < rows->n_cells; i++) {
        Text cell = table_cell(rows, i);
        if ((is_label(cell) || (i == 0 && cell.size == 0)) &&
            column_is_numeric(rows + 1, n_rows - 1, i))
            return true;
    }
    return false;
}

/* A column of languages' codes has the same one in the next row. */
static bool has_some_name(const TableRow *rows, size_t n_rows) {
    for (size_t i = 0; i < rows->n_cells; i++) {
        Text cell = table_cell(rows, i);
        if (header_is_usual_name(cell) &&
            (n_rows == 1 || !text_equals(cell, table_cell(rows + 1, i))))
            return true;
    }
    return false;
}

/* As pandas names columns that have no names. */
static bool counts_from_zero(const TableRow *row) {
    return text_equals(table_cell(row, 0), text_of("0")) &&
           text_equals(table_cell(row, 1), text_of("1"));
}

Header header_guess(const TableRow *rows, size_t n_rows) {
    if (has_only(rows, header_is_usual_name) || heads_numbers(rows, n_rows))
        return HEADER_YES;
    bool is_comment = text_has_prefix(table_cell(rows, 0), text_of("#"));
    /* Most headers have only labels, but so has the first pair of a list of phrases. */
    if (has_only(rows, is_label) || has_some_name(rows, n_rows) || counts_from_zero(rows) ||
        is_comment)
        return HEADER_AUTO;
    return HEADER_NO;
}
