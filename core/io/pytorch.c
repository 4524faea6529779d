#include "core/io/pytorch.h"

#include <stdlib.h>

#include "core/base/size.h"
#include "core/io/file.h"
#include "core/io/pickle.h"
#include "core/io/zip.h"

/* A tensor's description takes about 2 KiB of the first. */
#define MAX_PICKLE_MEMORY (256 * MIB)
enum { MAX_KEY_SIZE = 255 };

typedef struct {
    const char *class_name, *dtype_name;
    size_t size;
    bool is_float;
    DType dtype; /* that it has here */
} StorageType;

static const StorageType STORAGE_TYPES[] = {
    {"FloatStorage", "F32", 4, true, DTYPE_F32},
    {"DoubleStorage", "F32", 8, true, DTYPE_F32},
    {"HalfStorage", "F16", 2, true, DTYPE_F16},
    {"BFloat16Storage", "BF16", 2, true, DTYPE_BF16},
    {"LongStorage", "I64", 8},
    {"IntStorage", "I32", 4},
    {"ShortStorage", "I16", 2},
    {"CharStorage", "I8", 1},
    {"ByteStorage", "U8", 1},
    {"BoolStorage", "BOOL", 1},
    {"ComplexFloatStorage", "C64", 8},
    {"QInt8Storage", "I8", 1},
    {"QUInt8Storage", "U8", 1},
    {"UntypedStorage", "U8", 1},
};

/* The items of a reference to a storage, and the arguments of _rebuild_tensor_v2. */
enum { STORAGE_CLASS = 1, STORAGE_KEY = 2, STORAGE_VIEW = 5 };
enum { TENSOR_STORAGE, TENSOR_OFFSET, TENSOR_SHAPE, TENSOR_STRIDES, TENSOR_FLAGS = 6 };

typedef struct {
    Text key, bytes;
    size_t value_size; /* in a legacy file, where it says how long the storage is */
} Storage;

typedef struct {
    Text bytes;
    bool is_mapped;
    const char *file;
    Arena *arena;
    size_t room; /* in it: views may repeat a storage without end, and each copy costs memory */

    Arena scratch; /* for all that follows */
    const PickleValue *root;
    PickleValue references;
    Storage *storages; /* sorted by key */
    size_t n_storages;
} Reader;

#define damaged(reader, ...) stored_damaged((reader)->arena->error, (reader)->file, __VA_ARGS__)

static int compare_keys(const void *left, const void *right) {
    Text a = ((const Storage *)left)->key, b = ((const Storage *)right)->key;
    if (a.size != b.size)
        return a.size < b.size ? -1 : 1;
    return memcmp(a.data, b.data, a.size);
}

static bool is_key(const PickleValue *value) {
    return value->kind == PICKLE_STRING && value->text.size <= MAX_KEY_SIZE;
}

static Storage *find_storage(const Reader *reader, const PickleValue *key) {
    return is_key(key) ? bsearch(&(Storage){.key = key->text}, reader->storages, reader->n_storages,
                                 sizeof(Storage), compare_keys)
                       : NULL;
}

static const StorageType *find_type(const PickleValue *reference) {
    const PickleValue *class = pickle_item(reference, STORAGE_CLASS);
    for (size_t i = 0; class->kind == PICKLE_NAME && i < COUNT_OF(STORAGE_TYPES); i++)
        if (text_equals(class->text, text_of(STORAGE_TYPES[i].class_name)))
            return &STORAGE_TYPES[i];
    return NULL;
}

static const PickleValue *read_pickle(Reader *reader, Text *bytes) {
    const PickleValue *value = pickle_read(&reader->scratch, bytes, &reader->references);
    if (!value && reader->scratch.error->kind == ERROR_NONE)
        damaged(reader, "its pickle is cut off or malformed, at byte %zu",
                (size_t)(bytes->data - reader->bytes.data));
    return value;
}

static bool read_zip(Reader *reader) {
    Zip zip;
    if (!zip_open(reader->bytes, &zip))
        return damaged(reader, "the file is cut off: its zip archive has no directory");
    if (!(reader->storages = ARENA_NEW(&reader->scratch, Storage, zip.n_entries)))
        return false;
    Text pickle = {0}, prefix = text_of("/data/");
    for (size_t i = 0; i < zip.n_entries; i++) {
        ZipEntry entry;
        if (!zip_next(&zip, &entry))
            return damaged(reader, "entry %zu of its zip archive is malformed", i);
        if (entry.is_compressed)
            return damaged(reader, "its zip archive is compressed, which torch.save never does");
        Text name = entry.name; /* less the top folder, which is named after the file */
        while (name.size > 0 && *name.data != '/')
            name = text_slice(name, 1, name.size);
        if (text_equals(name, text_of("/data.pkl")))
            pickle = entry.content;
        if (text_equals(name, text_of("/byteorder")) &&
            !text_equals(entry.content, text_of("little")))
            return damaged(reader, "its values are big-endian");
        if (text_has_prefix(name, prefix))
            reader->storages[reader->n_storages++] =
                (Storage){.key = text_slice(name, prefix.size, name.size), .bytes = entry.content};
    }
    qsort(reader->storages, reader->n_storages, sizeof(Storage), compare_keys);
    if (!pickle.data)
        return damaged(reader, "its zip archive has no data.pkl, so torch.save did not write it");
    return (reader->root = read_pickle(reader, &pickle)) != NULL;
}

/* Only the references say how large a storage's values are, and so where the next one starts. */
static bool list_referenced(Reader *reader) {
    reader->storages = ARENA_NEW(&reader->scratch, Storage, reader->references.n_items);
    if (!reader->storages)
        return false;
    for (size_t i = 0; i < reader->references.n_items; i++) {
        const PickleValue *reference = reader->references.items[i];
        const PickleValue *key = pickle_item(reference, STORAGE_KEY);
        const StorageType *type = find_type(reference);
        if (type && is_key(key))
            reader->storages[reader->n_storages++] =
                (Storage){.key = key->text, .value_size = type->size};
    }
    qsort(reader->storages, reader->n_storages, sizeof(Storage), compare_keys);
    return true;
}

static bool read_legacy(Reader *reader) {
    enum { MAGIC_NUMBER, VERSION, SYSTEM, ROOT, KEYS, N_PICKLES };
    const PickleValue *pickles[N_PICKLES];
    Text rest = reader->bytes;
    for (size_t i = 0; i < N_PICKLES; i++)
        if (!(pickles[i] = read_pickle(reader, &rest)))
            return false;
    reader->root = pickles[ROOT];
    if (!list_referenced(reader))
        return false;
    for (size_t i = 0; i < pickles[KEYS]->n_items; i++) {
        /* A shared storage is listed more than once, and every search finds the same of those. */
        Storage *storage = find_storage(reader, pickles[KEYS]->items[i]);
        if (!storage)
            return damaged(reader, "its storage number %zu is of no known type", i);
        uint64_t count = 0;
        memcpy(&count, rest.data, size_min(sizeof count, rest.size));
        size_t end = size_add(sizeof count, size_mul(count, storage->value_size));
        if (end > rest.size)
            return damaged(reader, "the file is cut off after %zu bytes", reader->bytes.size);
        storage->bytes = text_slice(rest, sizeof count, end);
        rest = text_slice(rest, end, rest.size);
    }
    return true;
}

static bool read_container(Reader *reader) {
    static const char LEGACY_MAGIC[] = "\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19";
    Text bytes = reader->bytes;
    if (text_has_prefix(bytes, text_of("PK\3\4")))
        return read_zip(reader);
    if (memmem(bytes.data, size_min(bytes.size, 32), LEGACY_MAGIC, strlen(LEGACY_MAGIC)))
        return read_legacy(reader);
    return damaged(reader, file_is_web_page(bytes) ? "it is a web page, not the raw file"
                                                   : "it is not a file of torch.save");
}

/* The arguments of the _rebuild_tensor call that a value amounts to; NULL if it is anything else.
 */
static const PickleValue *tensor_arguments(const PickleValue *value) {
    if (value->kind == PICKLE_CALL &&
        (pickle_names(value, "torch._utils", "_rebuild_parameter") ||
         pickle_names(value, "torch._utils", "_rebuild_parameter_with_state")))
        value = pickle_item(value, 0);
    if (value->kind != PICKLE_CALL)
        return NULL;
    /* A tensor with attributes is (function, class, arguments, attributes). */
    bool is_wrapped = pickle_names(value, "torch._tensor", "_rebuild_from_type_v2");
    const PickleValue *function = is_wrapped ? pickle_item(value, 0) : value;
    const PickleValue *arguments = is_wrapped ? pickle_item(value, 2) : value;
    /* The flags say that the values are to be negated or conjugated. */
    bool is_plain = (pickle_names(function, "torch._utils", "_rebuild_tensor_v2") ||
                     pickle_names(function, "torch._utils", "_rebuild_tensor")) &&
                    pickle_item(arguments, TENSOR_FLAGS)->n_items == 0;
    return is_plain ? arguments : NULL;
}

/* A few entries are enough to tell, which keeps the search for the state dict linear. */
static bool holds_tensors(const PickleValue *dict) {
    for (size_t i = 0; dict->kind == PICKLE_DICT && i < size_min(dict->n_items, 64); i += 2)
        if (tensor_arguments(dict->items[i + 1]))
            return true;
    return false;
}

static bool is_usual_key(Text key) {
    static const char *const USUAL[] = {"state_dict", "model_state_dict", "model", "module"};
    for (size_t i = 0; i < COUNT_OF(USUAL); i++)
        if (text_equals(key, text_of(USUAL[i])))
            return true;
    return false;
}

/* The one under a usual key; else the file's own dict, if it has tensors; else the only other. */
static const PickleValue *find_state_dict(const Reader *reader) {
    const PickleValue *root = reader->root, *usual = NULL, *any = NULL;
    size_t n_usual = 0, n_any = 0;
    WordList keys = {0};
    for (size_t i = 0; root->kind == PICKLE_DICT && i < root->n_items; i += 2) {
        if (!is_key(root->items[i]) || !holds_tensors(root->items[i + 1]))
            continue;
        Text key = root->items[i]->text;
        char word[MAX_KEY_SIZE + 1] = "";
        word_list_add(&keys, memcpy(word, key.data, key.size));
        any = root->items[i + 1];
        n_any++;
        if (is_usual_key(key)) {
            usual = any;
            n_usual++;
        }
    }
    const PickleValue *found = n_usual == 1                          ? usual
                               : n_usual == 0 && holds_tensors(root) ? root
                               : n_any == 1                          ? any
                                                                     : NULL;
    if (!found)
        error_invalid(reader->arena->error, "invalid_checkpoint", NULL,
                      "%s holds %s%s. Save the model with save_pretrained(), or "
                      "torch.save(model.state_dict(), FILE).",
                      reader->file,
                      n_any ? "several state dicts: " : "no state dict of plain tensors",
                      keys.text);
    return found;
}

static void *allocate(Reader *reader, size_t count, size_t item_size) {
    size_t size = size_mul(count, item_size);
    if (size > reader->room) {
        damaged(reader, "its tensors would take far more memory than the file has bytes");
        return NULL;
    }
    reader->room -= size;
    return arena_zeroed(reader->arena, count, item_size);
}

/* "first", or "first.second". */
static const char *keep_name(Reader *reader, Text first, Text second) {
    char *name = allocate(reader, first.size + second.size + 2, 1);
    char *end = name ? mempcpy(name, first.data, first.size) : NULL;
    if (name && second.size)
        memcpy(stpcpy(end, "."), second.data, second.size);
    return name;
}

static bool read_size(const PickleValue *value, size_t *size) {
    *size = (size_t)value->integer;
    return value->kind == PICKLE_INTEGER && value->integer >= 0;
}

static bool read_sizes(const PickleValue *list, Shape *sizes) {
    sizes->rank = list->n_items;
    bool ok = list->kind == PICKLE_LIST && sizes->rank <= SHAPE_MAX_RANK;
    for (size_t i = 0; ok && i < sizes->rank; i++)
        ok = read_size(list->items[i], &sizes->dims[i]);
    return ok;
}

static bool is_row_major(const Shape *shape, const Shape *strides) {
    for (size_t axis = shape->rank, expected = 1; axis-- > 0; expected *= shape->dims[axis])
        if (shape->dims[axis] > 1 && strides->dims[axis] != expected)
            return false;
    return true;
}

/* Replaces a tensor's data, which is its extent within the storage, with a row-major copy. */
static bool gather(Reader *reader, const StorageType *type, const Shape *strides,
                   StoredTensor *tensor) {
    const Shape *shape = &tensor->shape;
    size_t count = shape_count(shape), size = type->is_float ? dtype_size(type->dtype) : type->size;
    char *copy = allocate(reader, count, size);
    if (!copy)
        return false;
    size_t index[SHAPE_MAX_RANK] = {0}, at = 0; /* of the next value: by axis, and in the storage */
    for (size_t i = 0; i < count; i++) {
        const char *value = (const char *)tensor->data + at * type->size;
        if (size == type->size) {
            memcpy(copy + i * size, value, size);
        } else {
            double wide;
            memcpy(&wide, value, sizeof wide);
            ((float *)copy)[i] = (float)wide;
        }
        for (size_t axis = shape->rank; axis-- > 0; index[axis] = 0) {
            at += strides->dims[axis];
            if (++index[axis] < shape->dims[axis])
                break;
            at -= index[axis] * strides->dims[axis];
        }
    }
    if (reader->is_mapped)
        file_evict((Text){tensor->data, tensor->size});
    tensor->data = copy;
    tensor->size = count * size;
    tensor->is_copy = true;
    return true;
}

static bool read_tensor(Reader *reader, const PickleValue *arguments, StoredTensor *tensor) {
    const PickleValue *reference = pickle_item(arguments, TENSOR_STORAGE);
    const StorageType *type = find_type(reference);
    const Storage *storage = find_storage(reader, pickle_item(reference, STORAGE_KEY));
    if (reference->kind != PICKLE_REFERENCE || !type || !storage || !storage->bytes.data)
        return damaged(reader, "the storage of tensor %.150s is missing, or of no known type",
                       tensor->name);
    if (pickle_item(reference, STORAGE_VIEW)->n_items > 0)
        return damaged(reader, "tensor %.150s is in a view of a storage, as before PyTorch 0.4",
                       tensor->name);

    Shape *shape = &tensor->shape, strides;
    size_t offset;
    if (!read_size(pickle_item(arguments, TENSOR_OFFSET), &offset) ||
        !read_sizes(pickle_item(arguments, TENSOR_SHAPE), shape) ||
        !read_sizes(pickle_item(arguments, TENSOR_STRIDES), &strides) ||
        strides.rank != shape->rank)
        return damaged(reader,
                       "tensor %.150s lacks an offset, or a shape and strides of up to %d sizes",
                       tensor->name, SHAPE_MAX_RANK);
    tensor->dtype_name = type->dtype_name;
    tensor->is_float = type->is_float;
    tensor->dtype = type->dtype;
    if (shape_count(shape) == 0)
        return true;

    size_t last = offset;
    for (size_t axis = 0; axis < shape->rank; axis++)
        last = size_add(last, size_mul(shape->dims[axis] - 1, strides.dims[axis]));
    if (last >= storage->bytes.size / type->size)
        return damaged(reader, "tensor %.150s reaches past the end of its storage", tensor->name);
    tensor->data = storage->bytes.data + offset * type->size;
    tensor->size = (last + 1 - offset) * type->size;
    bool is_narrowed = type->is_float && type->size != dtype_size(type->dtype);
    return (is_row_major(shape, &strides) && !is_narrowed) ||
           gather(reader, type, &strides, tensor);
}

/* Numbers, strings and lists among the tensors are passed over. */
static bool read_tensors(Reader *reader, const PickleValue *dict, TensorList *tensors) {
    tensors->items = dict ? allocate(reader, dict->n_items / 2, sizeof *tensors->items) : NULL;
    for (size_t i = 0; tensors->items && i < dict->n_items; i += 2) {
        const PickleValue *key = dict->items[i], *value = dict->items[i + 1];
        if (key->kind != PICKLE_STRING || value->kind != PICKLE_CALL)
            continue;
        StoredTensor *tensor = &tensors->items[tensors->count++];
        *tensor = (StoredTensor){
            .name = keep_name(reader, key->text, (Text){0}), .file = reader->file, .data = ""};
        const PickleValue *arguments = tensor_arguments(value);
        if (!arguments)
            tensor->dtype_name = keep_name(reader, value->module, value->text);
        if (!tensor->name ||
            !(arguments ? read_tensor(reader, arguments, tensor) : tensor->dtype_name != NULL))
            return false;
    }
    return tensors->items != NULL;
}

bool pytorch_parse(Text bytes, bool is_mapped, const char *file, Arena *arena,
                   TensorList *tensors) {
    *tensors = (TensorList){0};
    Error scratch_error = {0};
    Reader reader = {
        .bytes = bytes,
        .is_mapped = is_mapped,
        .file = file,
        .arena = arena,
        .room = 4 * bytes.size + 16 * MIB,
        .scratch = {.budget = &(Budget){.limit = MAX_PICKLE_MEMORY}, .error = &scratch_error}};
    bool ok = read_container(&reader) && read_tensors(&reader, find_state_dict(&reader), tensors);
    if (scratch_error.kind == ERROR_LIMIT)
        damaged(&reader, "it describes far more values than any model has");
    error_pass_on(arena->error, &scratch_error);
    arena_free(&reader.scratch);
    return ok;
}
