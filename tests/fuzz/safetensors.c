/* Any bytes are either refused with a message, or give tensors that cover the data exactly. */
#include "core/io/safetensors.h"

#include <stdint.h>
#include <stdlib.h>

#include "tests/fuzz/support/fuzz.h"

static void parse(Text file) {
    Error error = {0};
    Arena arena = {.error = &error};
    TensorList tensors;
    bool ok = safetensors_parse(file, "fuzz", &arena, &tensors);
    require(ok == (error.kind == ERROR_NONE));
    const char *end = file.data + file.size;
    for (size_t i = ok ? tensors.count : 0; i-- > 0;) {
        const StoredTensor *tensor = &tensors.items[i];
        require((const char *)tensor->data + tensor->size == end);
        end = tensor->data;
        require(end > file.data + 8);
        require(!tensor->is_float ||
                tensor->size == shape_count(&tensor->shape) * dtype_size(tensor->dtype));
    }
    arena_free(&arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    parse((Text){(const char *)data, size});

    /* Again with a length made to fit, so that a mutation may change the size of the header. */
    const uint8_t *brace = memrchr(data, '}', size);
    char *file = brace ? malloc(8 + size) : NULL;
    if (!file)
        return 0;
    uint64_t length = (uint64_t)(brace - data) + 1;
    for (size_t i = 0; i < 8; i++)
        file[i] = (char)(length >> 8 * i);
    memcpy(file + 8, data, size);
    parse((Text){file, 8 + size});
    free(file);
    return 0;
}
