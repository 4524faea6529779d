#include "core/io/safetensors.h"

#include <stdlib.h>

#include "core/base/size.h"
#include "core/io/json_value.h"

enum { LENGTH_SIZE = 8, MAX_HEADER_SIZE = 100 * 1000 * 1000 };

typedef struct {
    const char *name;
    size_t bits;
    bool is_float;
    DType dtype;
} StoredType;

/* clang-format off */
static const StoredType STORED_TYPES[] = {
    {"F32", 32, true, DTYPE_F32}, {"F16", 16, true, DTYPE_F16}, {"BF16", 16, true, DTYPE_BF16},
    {"BOOL", 8}, {"U8", 8}, {"I8", 8}, {"U16", 16}, {"I16", 16}, {"U32", 32}, {"I32", 32},
    {"U64", 64}, {"I64", 64}, {"F64", 64}, {"C64", 64}, {"F4", 4}, {"F6_E2M3", 6}, {"F6_E3M2", 6},
    {"F8_E4M3", 8}, {"F8_E5M2", 8}, {"F8_E8M0", 8}, {"F8_E4M3FNUZ", 8}, {"F8_E5M2FNUZ", 8},
};
/* clang-format on */

typedef struct {
    const char *file;
    Text data; /* what follows the header */
    Arena *arena;
} Parser;

#define damaged(parser, ...) stored_damaged((parser)->arena->error, (parser)->file, __VA_ARGS__)

static bool read_size(const json_t *value, size_t *size) {
    *size = (size_t)json_integer_value(value);
    return json_is_integer(value) && json_integer_value(value) >= 0;
}

static bool read_shape(const json_t *list, Shape *shape) {
    shape->rank = json_array_size(list);
    bool ok = json_is_array(list) && shape->rank <= SHAPE_MAX_RANK;
    for (size_t i = 0; ok && i < shape->rank; i++)
        ok = read_size(json_array_get(list, i), &shape->dims[i]);
    return ok;
}

static const StoredType *find_type(const char *name) {
    for (size_t i = 0; i < COUNT_OF(STORED_TYPES); i++)
        if (strcmp(name, STORED_TYPES[i].name) == 0)
            return &STORED_TYPES[i];
    return NULL;
}

static bool read_tensor(const Parser *parser, const char *name, const json_t *entry,
                        StoredTensor *tensor) {
    const char *type_name = json_string_value(json_object_get(entry, "dtype"));
    if (!type_name)
        return damaged(parser, "tensor %.150s has no dtype", name);
    const StoredType *type = find_type(type_name);
    if (!type)
        return damaged(parser, "tensor %.150s has the unknown dtype \"%.20s\"", name, type_name);

    Shape shape = {0};
    if (!read_shape(json_object_get(entry, "shape"), &shape))
        return damaged(parser, "the shape of tensor %.150s is not a list of up to %d sizes", name,
                       SHAPE_MAX_RANK);

    const json_t *offsets = json_object_get(entry, "data_offsets");
    size_t start, end;
    if (json_array_size(offsets) != 2 || !read_size(json_array_get(offsets, 0), &start) ||
        !read_size(json_array_get(offsets, 1), &end) || start > end)
        return damaged(parser, "the data_offsets of tensor %.150s are not a start and an end",
                       name);

    size_t bits = size_mul(shape_count(&shape), type->bits);
    if (bits % 8 != 0 || bits / 8 != end - start) /* an overflow saturates at an odd number */
        return damaged(parser, "tensor %.150s is %s %s, which does not match its %s", name,
                       type->name, shape_text(&shape).text, counted(end - start, "byte").text);
    if (end > parser->data.size)
        return damaged(parser, "the file is cut off: tensor %.150s ends %s past its end", name,
                       counted(end - parser->data.size, "byte").text);

    *tensor = (StoredTensor){
        .name = arena_copy(parser->arena, name, strlen(name)),
        .file = parser->file,
        .dtype_name = type->name,
        .is_float = type->is_float,
        .dtype = type->dtype,
        .shape = shape,
        .data = parser->data.data + start,
        .size = end - start,
    };
    return tensor->name != NULL;
}

static int compare_offsets(const void *left, const void *right) {
    const StoredTensor *a = left, *b = right;
    if (a->data != b->data)
        return a->data < b->data ? -1 : 1;
    return (a->size > b->size) - (a->size < b->size);
}

static bool check_coverage(const Parser *parser, const TensorList *tensors) {
    qsort(tensors->items, tensors->count, sizeof *tensors->items, compare_offsets);
    size_t covered = 0;
    for (size_t i = 0; i < tensors->count; i++) {
        const StoredTensor *tensor = &tensors->items[i];
        size_t start = (size_t)((const char *)tensor->data - parser->data.data);
        if (start < covered)
            return damaged(parser, "tensors %.150s and %.150s overlap", tensor[-1].name,
                           tensor->name);
        if (start > covered)
            return damaged(parser, "no tensor holds the %s before tensor %.150s",
                           counted(start - covered, "byte").text, tensor->name);
        covered += tensor->size;
    }
    if (covered != parser->data.size)
        return damaged(parser, "no tensor holds the last %s",
                       counted(parser->data.size - covered, "byte").text);
    return true;
}

static bool is_metadata(json_t *entry) {
    const char *key;
    json_t *value;
    json_object_foreach (entry, key, value)
        if (!json_is_string(value))
            return false;
    return json_is_object(entry) || json_is_null(entry);
}

static bool read_tensors(const Parser *parser, json_t *header, TensorList *tensors) {
    if (!json_is_object(header))
        return damaged(parser, "the header is not a JSON object");
    tensors->items = arena_alloc(parser->arena, json_object_size(header), sizeof *tensors->items);
    if (!tensors->items)
        return false;
    const char *name;
    json_t *entry;
    json_object_foreach (header, name, entry) {
        if (strcmp(name, SAFETENSORS_METADATA) == 0) {
            if (!is_metadata(entry))
                return damaged(parser, "__metadata__ is not an object of strings");
        } else if (!read_tensor(parser, name, entry, &tensors->items[tensors->count++])) {
            return false;
        }
    }
    return check_coverage(parser, tensors);
}

/* What a file that does not begin like ours is instead, and the cure. */
static const char *recognise(Text bytes) {
    if (file_is_web_page(bytes))
        return "a web page. Download the raw file.";
    if (memcmp(bytes.data, "PK\3\4", 4) == 0 || memcmp(bytes.data, "\x80\2\x8a\n", 4) == 0)
        return "a PyTorch pickle under another name. Rename it to pytorch_model.bin.";
    if (memcmp(bytes.data, "GGUF", 4) == 0)
        return "a GGUF file. Use the model's safetensors release.";
    return "of an unknown format. Download it again.";
}

static uint64_t header_length(Text bytes) {
    uint64_t length;
    memcpy(&length, bytes.data, sizeof length);
    return length;
}

bool safetensors_parse(Text bytes, const char *file, Arena *arena, TensorList *tensors) {
    *tensors = (TensorList){0};
    Parser parser = {.file = file, .arena = arena};
    if (bytes.size < LENGTH_SIZE)
        return damaged(&parser, "the file is cut off after %s", counted(bytes.size, "byte").text);
    uint64_t length = header_length(bytes);
    if (length == 0 || length > MAX_HEADER_SIZE)
        return error_invalid(arena->error, "invalid_checkpoint", NULL,
                             "%s is not a safetensors file: it is %s", file, recognise(bytes));
    Text rest = {bytes.data + LENGTH_SIZE, bytes.size - LENGTH_SIZE};
    if (length > rest.size)
        return damaged(&parser, "the file is cut off within its header, after %zu bytes",
                       bytes.size);
    parser.data = (Text){rest.data + length, rest.size - length};

    Error fault = {0};
    json_t *header = json_value_parse((Text){rest.data, length}, JSON_REJECT_DUPLICATES, &fault);
    if (fault.kind == ERROR_UNAVAILABLE)
        return error_no_memory(arena->error);
    if (!header)
        return damaged(&parser, "the header holds %s", fault.message);
    bool ok = read_tensors(&parser, header, tensors);
    json_decref(header);
    return ok;
}

json_t *safetensors_metadata(Text bytes) {
    json_t *header =
        json_value_parse((Text){bytes.data + LENGTH_SIZE, header_length(bytes)}, 0, &(Error){0});
    json_t *metadata = json_incref(json_object_get(header, SAFETENSORS_METADATA));
    json_decref(header);
    return metadata;
}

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
        json_t *entry = safetensors_entry(DTYPE_TRAITS[tensor->dtype].name, &tensor->shape, start,
                                          start + size);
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
