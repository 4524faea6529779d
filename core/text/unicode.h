/*
 * Characters of valid UTF-8, and the classes that tokenizers sort them into. Text is checked once,
 * where it comes in, so the readers here check nothing. The classes are utf8proc's.
 */
#pragma once

#include <stdint.h>

#include "core/base/text.h"

enum { UTF8_MAX = 4 };

#define REPLACEMENT_CHARACTER "\xEF\xBF\xBD"
#define SPACE_MARKER "\xE2\x96\x81" /* U+2581, SentencePiece's visible space */

static inline bool utf8_is_continuation(char byte) {
    return ((uint8_t)byte & 0xC0) == 0x80;
}

static inline size_t utf8_size(char first_byte) {
    uint8_t byte = (uint8_t)first_byte;
    return byte < 0x80 ? 1 : byte < 0xE0 ? 2 : byte < 0xF0 ? 3 : 4;
}

/* The character at `*at`, which moves past it. */
static inline int32_t utf8_next(const char *data, size_t *at) {
    size_t size = utf8_size(data[*at]);
    int32_t c = (uint8_t)data[*at] & (size == 1 ? 0x7F : 0x7F >> size);
    for (size_t i = 1; i < size; i++)
        c = c << 6 | (data[*at + i] & 0x3F);
    *at += size;
    return c;
}

/* The character before `*at`, which moves to its start. */
static inline int32_t utf8_previous(const char *data, size_t *at) {
    do
        --*at;
    while (utf8_is_continuation(data[*at]));
    size_t start = *at;
    return utf8_next(data, &start);
}

/*
 * Measures what starts at `at` in any bytes: a character, or else the longest start of one (at
 * least a byte), which is what one U+FFFD stands for. Returns whether it is a character.
 */
bool utf8_measure(Text bytes, size_t at, size_t *size);
bool utf8_is_valid(Text bytes);

/* Bytes from `start` up to `end`. */
typedef struct {
    size_t start, end;
} Range;

typedef bool CharClass(int32_t c);

CharClass char_is_space, char_is_number, char_is_mark;
CharClass char_is_punctuation; /* and every ASCII symbol, as in BERT */
CharClass char_is_word;        /* Unicode's \w */

/* Where the spaces end that start at `at`; where those start, from `floor` on, that end at `at`. */
size_t spaces_after(Text text, size_t at);
size_t spaces_before(Text text, size_t at, size_t floor);

static inline Text text_trim(Text text) {
    size_t start = spaces_after(text, 0);
    return text_slice(text, start, spaces_before(text, text.size, start));
}

/* GPT-2's alphabet gives every byte a printable character. Any other character yields -1. */
int32_t byte_to_char(uint8_t byte);
int32_t byte_from_char(int32_t c);
