#include "core/text/unicode.h"

#include <utf8proc.h>

bool utf8_measure(Text bytes, size_t at, size_t *size) {
    uint8_t first = (uint8_t)bytes.data[at];
    *size = 1;
    if (first < 0xC2 || first > 0xF4)
        return first < 0x80;
    /* The second byte's range shuts out overlong forms, surrogates and values past U+10FFFF. */
    uint8_t low = first == 0xE0 ? 0xA0 : first == 0xF0 ? 0x90 : 0x80;
    uint8_t high = first == 0xED ? 0x9F : first == 0xF4 ? 0x8F : 0xBF;
    for (; *size < utf8_size((char)first); ++*size, low = 0x80, high = 0xBF) {
        uint8_t next = at + *size < bytes.size ? (uint8_t)bytes.data[at + *size] : 0;
        if (next < low || next > high)
            return false;
    }
    return true;
}

bool utf8_is_valid(Text bytes) {
    for (size_t at = 0, size; at < bytes.size; at += size)
        if (!utf8_measure(bytes, at, &size))
            return false;
    return true;
}

static bool is_between(int32_t c, int32_t first, int32_t last) {
    return c >= first && c <= last;
}

static bool has_category(int32_t c, utf8proc_category_t first, utf8proc_category_t last) {
    utf8proc_category_t category = utf8proc_category(c);
    return category >= first && category <= last;
}

bool char_is_space(int32_t c) {
    if (c <= 0x85)
        return c == ' ' || is_between(c, '\t', '\r') || c == 0x85;
    return has_category(c, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool char_is_number(int32_t c) {
    return has_category(c, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool char_is_mark(int32_t c) {
    return has_category(c, UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_ME);
}

bool char_is_punctuation(int32_t c) {
    if (c < 0x80)
        return is_between(c, '!', '~') && !is_between(c, '0', '9') && !is_between(c | 32, 'a', 'z');
    return has_category(c, UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_PO);
}

bool char_is_word(int32_t c) {
    bool is_enclosed_letter = is_between(c, 0x24B6, 0x24E9) || is_between(c, 0x1F130, 0x1F149) ||
                              is_between(c, 0x1F150, 0x1F169) || is_between(c, 0x1F170, 0x1F189);
    bool is_joiner = c == 0x200C || c == 0x200D;
    return has_category(c, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_NL) ||
           utf8proc_category(c) == UTF8PROC_CATEGORY_PC || is_enclosed_letter || is_joiner;
}

size_t spaces_after(Text text, size_t at) {
    for (size_t next = at; next < text.size && char_is_space(utf8_next(text.data, &next));)
        at = next;
    return at;
}

size_t spaces_before(Text text, size_t at, size_t floor) {
    for (size_t next = at; next > floor && char_is_space(utf8_previous(text.data, &next));)
        at = next;
    return at;
}

/* Bytes that do not print in Latin-1 (0 to 32, 127 to 160, and 173) move to U+0100 and on. */
enum { FIRST_LOW = 0x100, FIRST_MIDDLE = FIRST_LOW + 33, SOFT_HYPHEN = FIRST_MIDDLE + 34 };

int32_t byte_to_char(uint8_t byte) {
    if (byte <= 32)
        return FIRST_LOW + byte;
    if (is_between(byte, 127, 160))
        return FIRST_MIDDLE + byte - 127;
    return byte == 173 ? SOFT_HYPHEN : byte;
}

int32_t byte_from_char(int32_t c) {
    if (c < FIRST_LOW)
        return byte_to_char((uint8_t)c) == c ? c : -1;
    if (c < FIRST_MIDDLE)
        return c - FIRST_LOW;
    if (c < SOFT_HYPHEN)
        return c - FIRST_MIDDLE + 127;
    return c == SOFT_HYPHEN ? 173 : -1;
}
