/* Writing the format that safetensors.c reads. */
#include "core/base/size.h"
#include "core/io/json_value.h"
#include "core/io/safetensors.h"

static const char *const DTYPE_CODES[] = {
    [DTYPE_F32] = "F32", [DTYPE_F16] = "F16", [DTYPE_BF16] = "BF16"};

json_t *safetensors_entry(const char *dtype_name, const Shape *shape, size_t start, size_t end) {
    json_t *dims = json_array();
    for (size_t i = 0; dims && i < shape->rank; i++) {
        if (json_array_append_new(dims, json_integer((json_int_t)shape->dims[i])) != 0) {
            json_decref(dims);
            dims = NULL;
        }
    }
    return json_pack("{s:s,s:o,s:[I,I]}", "dtype", dtype_name, "shape", dims, "data_offsets",
                     (json_int_t)start, (json_int_t)end);
}

Text safetensors_head(Arena *arena, const json_t *header) {
    Text json = json_value_print(arena, header, JSON_COMPACT);
    /* Readers map the data, and want it aligned. */
    uint64_t length = size_round_up(json.size, sizeof length);
    char *head = arena_alloc(arena, sizeof length + length, 1);
    if (!head)
        return (Text){0};
    char *end = mempcpy(mempcpy(head, &length, sizeof length), json.data, json.size);
    memset(end, ' ', length - json.size);
    return (Text){head, sizeof length + length};
}

OutputFile safetensors_lay_out(Run *run, const char *path, const StoredTensor *tensors,
                               size_t n_tensors, const json_t *metadata) {
    Text *parts = ARENA_NEW(&run->scratch, Text, 1 + n_tensors);
    if (!parts)
        return (OutputFile){0};
    json_t *header = json_object();
    bool ok = !metadata || json_object_set(header, SAFETENSORS_METADATA, (json_t *)metadata) == 0;
    for (size_t i = 0, start = 0; ok && i < n_tensors; i++) {
        const StoredTensor *tensor = &tensors[i];
        size_t size = shape_count(&tensor->shape) * dtype_size(tensor->dtype);
        json_t *entry =
            safetensors_entry(DTYPE_CODES[tensor->dtype], &tensor->shape, start, start + size);
        ok = json_object_set_new(header, tensor->name, entry) == 0;
        parts[1 + i] = (Text){tensor->data, size};
        start += size;
    }
    parts[0] = safetensors_head(&run->scratch, ok ? header : NULL);
    json_decref(header);
    return (OutputFile){path, parts, 1 + n_tensors};
}

bool safetensors_write(Run *run, const char *path, const StoredTensor *tensors, size_t n_tensors,
                       const json_t *metadata) {
    ArenaMark mark = arena_mark(&run->scratch);
    OutputFile file = safetensors_lay_out(run, path, tensors, n_tensors, metadata);
    bool ok = run_ok(run) && output_write_all(&file, 1, &run->error);
    arena_release(&run->scratch, mark);
    return ok;
}
