#include "server/http/body.h"

#include <limits.h>
#include <stdlib.h>
#include <zlib.h>

bool buffer_reserve(Buffer *buffer, size_t capacity, Error *error) {
    if (capacity <= buffer->capacity)
        return true;
    size_t n_more = capacity - buffer->capacity;
    if (!budget_take(buffer->budget, n_more, error))
        return false;
    char *data = realloc(buffer->data, capacity);
    if (!data) {
        budget_return(buffer->budget, n_more);
        return error_no_memory(error);
    }
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

void buffer_trim(Buffer *buffer) {
    if (buffer->size == 0 || buffer->size == buffer->capacity)
        return;
    char *data = realloc(buffer->data, buffer->size);
    if (!data)
        return;
    budget_return(buffer->budget, buffer->capacity - buffer->size);
    buffer->data = data;
    buffer->capacity = buffer->size;
}

void buffer_free(Buffer *buffer) {
    if (!buffer->data)
        return;
    free(buffer->data);
    budget_return(buffer->budget, buffer->capacity);
    *buffer = (Buffer){.budget = buffer->budget};
}

enum { WINDOW_BITS = 15, WITH_GZIP_HEADER = 16, MEMORY_LEVEL = 8, ZLIB_STATE_SIZE = 272 * 1024 };

struct Gzip {
    Budget *budget;
    z_stream stream;
    bool has_all_input, is_done;
    char input[128 * 1024];
};

size_t payload_size(const Payload *payload) {
    if (payload->gzip)
        return REPLY_SIZE_UNKNOWN;
    return payload->reply ? reply_info(payload->reply)->size : payload->ready.size;
}

static void gzip_free(Gzip *gzip, Budget *budget) {
    free(gzip);
    budget_return(budget, sizeof *gzip + ZLIB_STATE_SIZE);
}

bool payload_compress(Payload *payload, Budget *budget) {
    if (!budget_take(budget, sizeof(Gzip) + ZLIB_STATE_SIZE, &(Error){0}))
        return false;
    Gzip *gzip = calloc(1, sizeof *gzip);
    /* Digits are nearly random, so the higher levels search at length and find little. */
    if (!gzip || deflateInit2(&gzip->stream, Z_BEST_SPEED, Z_DEFLATED,
                              WINDOW_BITS + WITH_GZIP_HEADER, MEMORY_LEVEL, Z_DEFAULT_STRATEGY)) {
        gzip_free(gzip, budget);
        return false;
    }
    gzip->budget = budget;
    payload->gzip = gzip;
    return true;
}

static ssize_t read_plain(Payload *payload, char *buffer, size_t capacity) {
    if (payload->reply)
        return reply_read(payload->reply, buffer, capacity);
    size_t size = size_min(payload->ready.size, capacity);
    if (size > 0) {
        memcpy(buffer, payload->ready.data, size);
        payload->ready = (Text){payload->ready.data + size, payload->ready.size - size};
    }
    return (ssize_t)size;
}

static ssize_t read_compressed(Payload *payload, char *buffer, size_t capacity) {
    Gzip *gzip = payload->gzip;
    z_stream *stream = &gzip->stream;
    stream->next_out = (Bytef *)buffer;
    stream->avail_out = (uInt)size_min(capacity, UINT_MAX);
    while (stream->avail_out > 0 && !gzip->is_done) {
        if (stream->avail_in == 0 && !gzip->has_all_input) {
            ssize_t n = read_plain(payload, gzip->input, sizeof gzip->input);
            if (n < 0)
                return -1;
            stream->next_in = (Bytef *)gzip->input;
            stream->avail_in = (uInt)n;
            gzip->has_all_input = n == 0;
        }
        int result = deflate(stream, gzip->has_all_input ? Z_FINISH : Z_NO_FLUSH);
        if (result < 0)
            return -1;
        gzip->is_done = result == Z_STREAM_END;
    }
    return (char *)stream->next_out - buffer;
}

ssize_t payload_read(Payload *payload, char *buffer, size_t capacity) {
    return (payload->gzip ? read_compressed : read_plain)(payload, buffer, capacity);
}

void payload_free(Payload *payload) {
    reply_free(payload->reply);
    if (payload->gzip) {
        deflateEnd(&payload->gzip->stream);
        gzip_free(payload->gzip, payload->gzip->budget);
    }
    *payload = (Payload){0};
}
