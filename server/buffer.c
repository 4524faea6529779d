#include "server/buffer.h"

#include <stdlib.h>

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
