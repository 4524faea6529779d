#include "core/text/lines.h"

#include <iconv.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "core/base/size.h"
#include "core/text/unicode.h"

#define BYTES(literal) \
    { literal, sizeof(literal) - 1 }

typedef struct {
    Text bom;
    const char *name, *iconv_name;
    size_t unit_size;
    bool is_big_endian;
} WideEncoding;

/* UTF-32 first: its little-endian mark begins with UTF-16's. */
static const WideEncoding WIDE_ENCODINGS[] = {
    {BYTES("\xFF\xFE\0\0"), "UTF-32", "UTF-32LE", 4, false},
    {BYTES("\0\0\xFE\xFF"), "UTF-32", "UTF-32BE", 4, true},
    {BYTES("\xFF\xFE"), "UTF-16", "UTF-16LE", 2, false},
    {BYTES("\xFE\xFF"), "UTF-16", "UTF-16BE", 2, true},
};

/* No text has one of these at its offset. */
static const struct {
    Text magic;
    const char *what, *cure;
    size_t offset;
} OTHER_FORMATS[] = {
    {BYTES("\x1F\x8B"), "compressed with gzip twice", "Unpack it with gunzip"},
    {BYTES("\x28\xB5\x2F\xFD"), "compressed with zstd", "Unpack it with unzstd"},
    {BYTES("\xFD"
           "7zXZ"),
     "compressed with xz", "Unpack it with unxz"},
    {BYTES("BZh91AY&SY"), "compressed with bzip2", "Unpack it with bunzip2"},
    {BYTES("PK\3\4"), "a zip archive or an office document", "Unpack it, or save it as plain text"},
    {BYTES("ustar\0"), "a tar archive", "Unpack it with tar", 257},
    {BYTES("ustar  \0"), "a tar archive", "Unpack it with tar", 257},
    {BYTES("PAR1\x15"), "a Parquet table", "Export its column as plain text"},
    {BYTES("%PDF-1."), "a PDF", "Extract its text with pdftotext"},
};

static int32_t unit_at(const WideEncoding *encoding, Text bytes, size_t at) {
    uint32_t unit = 0;
    for (size_t i = 0; i < encoding->unit_size; i++) {
        size_t byte = encoding->is_big_endian ? i : encoding->unit_size - 1 - i;
        unit = unit << 8 | (uint8_t)bytes.data[at + byte];
    }
    return unit > INT32_MAX ? -1 : (int32_t)unit;
}

/* Whether most units are ASCII. Read as UTF-8, such a file would be half NULs. */
static bool looks_like(const WideEncoding *encoding, Text bytes) {
    size_t n_units = size_min(bytes.size / encoding->unit_size, 4096), n_ascii = 0;
    for (size_t i = 0; i < n_units; i++) {
        int32_t unit = unit_at(encoding, bytes, i * encoding->unit_size);
        n_ascii += unit == '\t' || unit == '\n' || unit == '\r' || (unit >= ' ' && unit <= '~');
    }
    return 2 * n_ascii > n_units;
}

static const WideEncoding *find_wide_encoding(Text bytes) {
    for (size_t i = 0; i < COUNT_OF(WIDE_ENCODINGS); i++)
        if (text_has_prefix(bytes, WIDE_ENCODINGS[i].bom))
            return &WIDE_ENCODINGS[i];
    for (size_t i = 0; i < COUNT_OF(WIDE_ENCODINGS); i++)
        if (looks_like(&WIDE_ENCODINGS[i], bytes))
            return &WIDE_ENCODINGS[i];
    return NULL;
}

/* It ends at a broken character, with a byte that UTF-8 never has, to be reported with its line. */
static Text narrow(Arena *arena, const WideEncoding *encoding, Text bytes) {
    size_t room = 3 * (bytes.size / 2 + 1);
    char *in = (char *)bytes.data, *utf8 = arena_alloc(arena, room, 1), *out = utf8;
    iconv_t converter = iconv_open("UTF-8", encoding->iconv_name);
    if ((intptr_t)converter == -1) {
        error_no_memory(arena->error);
        return (Text){0};
    }
    if (utf8 && iconv(converter, &in, &bytes.size, &out, &room) == SIZE_MAX)
        *out++ = '\xFF';
    iconv_close(converter);
    return (Text){utf8, (size_t)(out - utf8)};
}

/* The line at `*at`, which moves past its ending. Converting CRLF to CRLF twice gives CR CR LF. */
static Text next_line(Text text, bool return_ends, size_t *at) {
    static const Text endings[] = {BYTES("\r\r\n"), BYTES("\r\n"), BYTES("\r"), BYTES("\n")};
    size_t start = *at, end = start, i = 0;
    while (end < text.size && text.data[end] != '\n' && !(return_ends && text.data[end] == '\r'))
        end++;
    while (i < COUNT_OF(endings) && !text_has_prefix(text_slice(text, end, text.size), endings[i]))
        i++;
    *at = end + (i < COUNT_OF(endings) ? endings[i].size : 0);
    if (!return_ends && *at < text.size && text.data[*at] == '\r') /* LF CR */
        ++*at;
    return text_slice(text, start, end);
}

static bool check_line(const char *path, size_t number, Text line, const WideEncoding *encoding,
                       Error *error) {
    for (size_t at = 0, size, column = 1; at < line.size; at += size, column++) {
        if (!line.data[at])
            return error_invalid(error, "invalid_text", NULL,
                                 "%s: line %zu has a NUL at character %zu, so the file is binary, "
                                 "damaged, or UTF-16 without a byte order mark. Save it as UTF-8 "
                                 "text.",
                                 path, number, column);
        if (utf8_measure(line, at, &size))
            continue;
        if (encoding)
            return error_invalid(error, "invalid_text", NULL,
                                 "%s: line %zu is not valid %s at character %zu. The file is "
                                 "damaged or cut off: save it again.",
                                 path, number, encoding->name, column);
        return error_invalid(error, "invalid_text", NULL,
                             "%s: line %zu is not valid UTF-8 at character %zu (byte 0x%02X). Save "
                             "the file as UTF-8, or convert it, as with `iconv -f WINDOWS-1252 -t "
                             "UTF-8`.",
                             path, number, column, (uint8_t)line.data[at]);
    }
    return true;
}

static bool check_format(const char *path, Text bytes, Error *error) {
    for (size_t i = 0; i < COUNT_OF(OTHER_FORMATS); i++) {
        size_t start = size_min(OTHER_FORMATS[i].offset, bytes.size);
        if (text_has_prefix(text_slice(bytes, start, bytes.size), OTHER_FORMATS[i].magic))
            return error_invalid(error, "invalid_text", NULL, "%s is not text: it is %s. %s.", path,
                                 OTHER_FORMATS[i].what, OTHER_FORMATS[i].cure);
    }
    return true;
}

/* An editor, or awk, may have put an LF after the last line of a file whose lines end in CR. */
static bool has_inner_line_feed(Text text) {
    while (text.size > 0 && (text.data[text.size - 1] == '\n' || text.data[text.size - 1] == '\r'))
        text.size--;
    return memchr(text.data, '\n', text.size);
}

static void note_stray_return(Lines *lines, size_t number) {
    if (lines->n_stray_returns++ == 0)
        lines->first_stray_return = number;
}

static bool is_ascii(Text text) {
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] & 0x80)
            return false;
    return true;
}

/* A line in NFC, with a space for each CR. Copied only if that changes it. */
static Text clean(Arena *arena, Lines *lines, size_t number, Text line) {
    bool has_return = memchr(line.data, '\r', line.size);
    if (!has_return && is_ascii(line))
        return line;
    uint8_t *nfc = NULL;
    utf8proc_ssize_t size = utf8proc_map((const uint8_t *)line.data, (utf8proc_ssize_t)line.size,
                                         &nfc, UTF8PROC_STABLE | UTF8PROC_COMPOSE);
    if (size < 0) {
        error_no_memory(arena->error);
        return line;
    }
    Text cleaned = {(const char *)nfc, (size_t)size};
    lines->n_normalized += !text_equals(cleaned, line);
    if (has_return)
        note_stray_return(lines, number);
    for (size_t i = 0; i < cleaned.size; i++)
        nfc[i] = nfc[i] == '\r' ? ' ' : nfc[i];
    if (!text_equals(cleaned, line))
        line = (Text){arena_copy(arena, cleaned.data, cleaned.size), cleaned.size};
    free(nfc);
    return line;
}

/* Files that were joined, with cat or paste, have a mark at the start of each. */
static Text skip_marks(Text line) {
    while (text_skip_bom(line).size < line.size)
        line = text_skip_bom(line);
    return line;
}

bool lines_cut(Arena *arena, const char *path, Text bytes, Reading reading, Lines *lines) {
    *lines = (Lines){path};
    if (!check_format(path, bytes, arena->error))
        return false;
    const WideEncoding *encoding = find_wide_encoding(bytes);
    Text text = encoding ? narrow(arena, encoding, bytes) : bytes;
    if (!text.data)
        return false;
    bool has_line_feeds = has_inner_line_feed(text);
    bool return_ends = reading == READING_VERBATIM || !has_line_feeds;
    size_t n_lines = 0;
    for (size_t at = 0; at < text.size; n_lines++)
        next_line(text, return_ends, &at);
    if (!(lines->lines = arena_alloc(arena, n_lines, sizeof *lines->lines)))
        return false;
    for (size_t at = 0; at < text.size;) {
        Text line = skip_marks(next_line(text, return_ends, &at));
        size_t number = ++lines->n_lines;
        if (!check_line(path, number, line, encoding, arena->error))
            return false;
        if (return_ends && has_line_feeds && at < text.size && text.data[at - 1] == '\r')
            note_stray_return(lines, number);
        lines->lines[number - 1] = line;
    }
    return true;
}

void lines_set(Arena *arena, Lines *lines, size_t number, Text line, Reading reading) {
    line = skip_marks(line);
    line.size = spaces_before(line, line.size, 0);
    lines->lines[number - 1] =
        reading == READING_CLEANED ? clean(arena, lines, number, line) : line;
}

bool lines_split(Arena *arena, const char *path, Text bytes, Reading reading, Lines *lines) {
    if (!lines_cut(arena, path, bytes, reading, lines))
        return false;
    for (size_t i = 0; i < lines->n_lines && arena->error->kind == ERROR_NONE; i++)
        lines_set(arena, lines, i + 1, lines->lines[i], reading);
    return arena->error->kind == ERROR_NONE;
}

size_t lines_count_filled(const Lines *lines) {
    size_t count = 0;
    for (size_t i = 0; i < lines->n_lines; i++)
        count += lines->lines[i].size > 0;
    return count;
}
