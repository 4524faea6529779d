/*
 * Oniguruma knows where words end. It has no rules for sentences, but it has most of the properties
 * that those are written in. SB6 and the like are the rules' numbers in the standard.
 */
#include "core/text/boundaries.h"

#include <oniguruma.h>
#include <pthread.h>
#include <utf8proc.h>

#include "core/base/size.h"
#include "core/text/unicode.h"

static struct {
    OnigRegex word_boundary; /* NULL if there was no memory for it */
    OnigCtype terminal, extend, lowercase, uppercase, alphabetic;
} unicode;

static OnigCtype property_named(const char *name) {
    OnigUChar *start = (OnigUChar *)name;
    return (OnigCtype)ONIGENC_PROPERTY_NAME_TO_CTYPE(ONIG_ENCODING_UTF8, start,
                                                     start + strlen(name));
}

static void load(void) {
    static const OnigUChar source[] = "(?y{w})\\y";
    onig_initialize((OnigEncoding[]){ONIG_ENCODING_UTF8}, 1);
    onig_new(&unicode.word_boundary, source, source + sizeof source - 1, ONIG_OPTION_NONE,
             ONIG_ENCODING_UTF8, ONIG_SYNTAX_ONIGURUMA, NULL);
    unicode.terminal = property_named("Sentence_Terminal");
    unicode.extend = property_named("Grapheme_Extend");
    unicode.lowercase = property_named("Lowercase");
    unicode.uppercase = property_named("Uppercase");
    unicode.alphabetic = property_named("Alphabetic");
}

static void load_once(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
}

size_t next_word_boundary(Run *run, Text text, size_t at) {
    load_once();
    if (!unicode.word_boundary)
        error_no_memory(&run->error);
    const OnigUChar *data = (const OnigUChar *)text.data;
    for (size_t i = 0; (at += utf8_size(text.data[at])) < text.size && run_continue_at(run, i); i++)
        if (onig_match(unicode.word_boundary, data, data + text.size, data + at, NULL,
                       ONIG_OPTION_NONE) >= 0)
            break;
    return at;
}

/* The values of the property Sentence_Break. */
typedef enum {
    BREAK_OTHER,
    BREAK_PARAGRAPH, /* Sep, CR and LF */
    BREAK_EXTEND,    /* and Format */
    BREAK_SPACE,
    BREAK_LOWER,
    BREAK_UPPER,
    BREAK_LETTER, /* of no case */
    BREAK_NUMERIC,
    BREAK_FULL_STOP, /* ATerm: it may also end an abbreviation */
    BREAK_TERMINAL,  /* STerm */
    BREAK_CLOSE,
    BREAK_CONTINUE,
    BREAK_END, /* of the text */
} Break;

/* The characters whose value does not follow from their other properties, in order. */
static const struct {
    int32_t first, last;
    Break value;
} LISTED[] = {
    {0x000A, 0x000A, BREAK_PARAGRAPH}, {0x000D, 0x000D, BREAK_PARAGRAPH},
    {0x0022, 0x0022, BREAK_CLOSE},     {0x0027, 0x0027, BREAK_CLOSE},
    {0x002C, 0x002D, BREAK_CONTINUE},  {0x002E, 0x002E, BREAK_FULL_STOP},
    {0x003A, 0x003B, BREAK_CONTINUE},  {0x0085, 0x0085, BREAK_PARAGRAPH},
    {0x037E, 0x037E, BREAK_CONTINUE},  {0x055D, 0x055D, BREAK_CONTINUE},
    {0x05F3, 0x05F3, BREAK_LETTER},    {0x0600, 0x0605, BREAK_NUMERIC},
    {0x060C, 0x060D, BREAK_CONTINUE},  {0x066B, 0x066C, BREAK_NUMERIC},
    {0x06DD, 0x06DD, BREAK_NUMERIC},   {0x07F8, 0x07F8, BREAK_CONTINUE},
    {0x0890, 0x0891, BREAK_NUMERIC},   {0x08E2, 0x08E2, BREAK_NUMERIC},
    {0x10D0, 0x10FA, BREAK_LETTER},    {0x10FD, 0x10FF, BREAK_LETTER},
    {0x1802, 0x1802, BREAK_CONTINUE},  {0x1808, 0x1808, BREAK_CONTINUE},
    {0x1C90, 0x1CBF, BREAK_LETTER},    {0x2013, 0x2014, BREAK_CONTINUE},
    {0x2024, 0x2024, BREAK_FULL_STOP}, {0x2028, 0x2029, BREAK_PARAGRAPH},
    {0x275B, 0x2760, BREAK_CLOSE},     {0x2E00, 0x2E0D, BREAK_CLOSE},
    {0x3001, 0x3001, BREAK_CONTINUE},  {0xFE10, 0xFE11, BREAK_CONTINUE},
    {0xFE13, 0xFE14, BREAK_CONTINUE},  {0xFE31, 0xFE32, BREAK_CONTINUE},
    {0xFE50, 0xFE51, BREAK_CONTINUE},  {0xFE52, 0xFE52, BREAK_FULL_STOP},
    {0xFE54, 0xFE55, BREAK_CONTINUE},  {0xFE58, 0xFE58, BREAK_CONTINUE},
    {0xFE63, 0xFE63, BREAK_CONTINUE},  {0xFF0C, 0xFF0D, BREAK_CONTINUE},
    {0xFF0E, 0xFF0E, BREAK_FULL_STOP}, {0xFF1A, 0xFF1B, BREAK_CONTINUE},
    {0xFF64, 0xFF64, BREAK_CONTINUE},  {0x110BD, 0x110BD, BREAK_NUMERIC},
    {0x110CD, 0x110CD, BREAK_NUMERIC}, {0x1F676, 0x1F678, BREAK_CLOSE},
};

static bool has_property(int32_t c, OnigCtype property) {
    return ONIGENC_IS_CODE_CTYPE(ONIG_ENCODING_UTF8, (OnigCodePoint)c, property);
}

static Break break_of(int32_t c) {
    for (size_t i = 0; i < COUNT_OF(LISTED) && LISTED[i].first <= c; i++)
        if (c <= LISTED[i].last)
            return LISTED[i].value;
    switch (utf8proc_category(c)) {
    case UTF8PROC_CATEGORY_MC:
    case UTF8PROC_CATEGORY_CF:
        return BREAK_EXTEND;
    case UTF8PROC_CATEGORY_LT:
        return BREAK_UPPER;
    case UTF8PROC_CATEGORY_ND:
        return BREAK_NUMERIC;
    case UTF8PROC_CATEGORY_PS:
    case UTF8PROC_CATEGORY_PE:
    case UTF8PROC_CATEGORY_PI:
    case UTF8PROC_CATEGORY_PF:
        return BREAK_CLOSE;
    default:
        return has_property(c, unicode.extend)       ? BREAK_EXTEND
               : has_property(c, unicode.lowercase)  ? BREAK_LOWER
               : has_property(c, unicode.uppercase)  ? BREAK_UPPER
               : has_property(c, unicode.alphabetic) ? BREAK_LETTER
               : has_property(c, unicode.terminal)   ? BREAK_TERMINAL
               : char_is_space(c)                    ? BREAK_SPACE
                                                     : BREAK_OTHER;
    }
}

/* Stands on one character. It is a value, so looking ahead is copying it. */
typedef struct {
    Run *run;
    Text text;
    size_t at, n_read;
    Break value;
} Cursor;

static void read_value(Cursor *cursor) {
    size_t at = cursor->at;
    bool goes_on = at < cursor->text.size && run_continue_at(cursor->run, cursor->n_read++);
    cursor->value = goes_on ? break_of(utf8_next(cursor->text.data, &at)) : BREAK_END;
}

/* SB5: marks and format characters go with the character before them. */
static void advance(Cursor *cursor) {
    do {
        cursor->at += utf8_size(cursor->text.data[cursor->at]);
        read_value(cursor);
    } while (cursor->value == BREAK_EXTEND);
}

static bool is_terminal(Break value) {
    return value == BREAK_FULL_STOP || value == BREAK_TERMINAL;
}

static bool is_cased(Break value) {
    return value == BREAK_LOWER || value == BREAK_UPPER;
}

/* SB8: "etc. (and" goes on, since the next letter is a small one. */
static bool comes_to_lowercase(Cursor ahead) {
    while (!is_cased(ahead.value) && !is_terminal(ahead.value) && ahead.value != BREAK_LETTER &&
           ahead.value != BREAK_PARAGRAPH && ahead.value != BREAK_END)
        advance(&ahead);
    return ahead.value == BREAK_LOWER;
}

/* Moves past a terminal and all that goes with it. Returns whether a sentence ends there. */
static bool pass_terminal(Cursor *cursor, Break before) {
    bool is_full_stop = cursor->value == BREAK_FULL_STOP;
    advance(cursor);
    if (is_full_stop &&
        (cursor->value == BREAK_NUMERIC || (is_cased(before) && cursor->value == BREAK_UPPER)))
        return false;                    /* SB6 and SB7: "3.4", "U.S" */
    while (cursor->value == BREAK_CLOSE) /* SB9 */
        advance(cursor);
    while (cursor->value == BREAK_SPACE) /* SB10 */
        advance(cursor);
    if (is_full_stop && comes_to_lowercase(*cursor))
        return false;
    return cursor->value != BREAK_CONTINUE && !is_terminal(cursor->value) && /* SB8a */
           cursor->value != BREAK_PARAGRAPH;                                 /* SB11 */
}

size_t next_sentence_boundary(Run *run, Text text, size_t at) {
    load_once();
    Cursor cursor = {run, text, at};
    read_value(&cursor);
    for (Break before = BREAK_OTHER; cursor.value != BREAK_END;) {
        Break value = cursor.value;
        if (value == BREAK_PARAGRAPH) { /* SB3 and SB4 */
            bool is_crlf = text_has_prefix(text_slice(text, cursor.at, text.size), text_of("\r\n"));
            return cursor.at + (is_crlf ? 2 : utf8_size(text.data[cursor.at]));
        }
        if (!is_terminal(value))
            advance(&cursor);
        else if (pass_terminal(&cursor, before))
            return cursor.at;
        before = value;
    }
    return text.size;
}
