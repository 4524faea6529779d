#include "core/io/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

#include "core/base/size.h"

enum { GZIP_WINDOW_BITS = MAX_WBITS + 16 };

static bool explain(const char *path, int status, const z_stream *stream, Error *error) {
    if (status == Z_MEM_ERROR)
        return error_no_memory(error);
    if (status == Z_BUF_ERROR)
        return error_invalid(error, "unreadable_file", NULL,
                             "%s is cut off: its gzip data ends too soon. Copy or download it "
                             "again.",
                             path);
    return error_invalid(error, "unreadable_file", NULL,
                         "%s is a damaged gzip file (%s). Copy or download it again.", path,
                         stream->msg ? stream->msg : zError(status));
}

/* Counts the unpacked bytes, and writes them to `out` unless it is NULL. */
static bool inflate_all(const char *path, Text bytes, char *out, size_t *size, Error *error) {
    const Bytef *end = (const Bytef *)bytes.data + bytes.size;
    z_stream stream = {.next_in = (const Bytef *)bytes.data};
    int status = inflateInit2(&stream, GZIP_WINDOW_BITS);
    for (*size = 0; status == Z_OK;) {
        Bytef block[32 * KIB];
        stream.avail_in = (uInt)size_min((size_t)(end - stream.next_in), GIB);
        stream.next_out = block;
        stream.avail_out = sizeof block;
        status = inflate(&stream, Z_NO_FLUSH);
        size_t n_made = sizeof block - stream.avail_out;
        if (out)
            memcpy(out + *size, block, n_made);
        *size += n_made;
        /* Zeros may pad a member, and another may follow it. */
        while (status == Z_STREAM_END && stream.next_in < end && *stream.next_in == 0)
            stream.next_in++;
        if (status == Z_STREAM_END && stream.next_in < end)
            status = inflateReset(&stream);
    }
    bool ok = status == Z_STREAM_END || explain(path, status, &stream, error);
    inflateEnd(&stream);
    return ok;
}

/* A member states its size only modulo 4 GiB, and at its end. So a first pass measures. */
Text gzip_unpack(Arena *arena, const char *path, Text bytes) {
    if (!text_has_prefix(bytes, text_of("\x1F\x8B")))
        return bytes;
    size_t size;
    char *out =
        inflate_all(path, bytes, NULL, &size, arena->error) ? arena_alloc(arena, size, 1) : NULL;
    return out && inflate_all(path, bytes, out, &size, arena->error) ? (Text){out, size}
                                                                     : (Text){0};
}
