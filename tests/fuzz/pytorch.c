/* Any bytes are either refused with a message, or give tensors that lie in the file or are copies.
 */
#include "core/io/pytorch.h"

#include "core/base/size.h"
#include "tests/fuzz/support/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Error error = {0};
    Arena arena = {.error = &error};
    TensorList tensors;
    const char *bytes = (const char *)data;
    bool ok = pytorch_parse((Text){bytes, size}, false, "fuzz", &arena, &tensors);
    require(ok == (error.kind == ERROR_NONE));
    for (size_t i = 0; ok && i < tensors.count; i++) {
        const StoredTensor *tensor = &tensors.items[i];
        const char *start = tensor->data;
        require(tensor->name && tensor->dtype_name);
        require(!tensor->is_float ||
                tensor->size == size_mul(shape_count(&tensor->shape), dtype_size(tensor->dtype)));
        require(tensor->is_copy || tensor->size == 0 ||
                (start >= bytes && start + tensor->size <= bytes + size));
    }
    arena_free(&arena);
    return 0;
}
