#include "api/response/document.h"

#include <stdarg.h>

#include "api/response/fragment.h"
#include "core/base/size.h"
#include "core/io/json_watch.h"
#include "core/kernels/kernels.h"
#include "core/ops/op.h"

static const char *const ENCODING_NAMES[] = {"json", "base64", "safetensors", NULL};

const Field FORMAT_FIELDS[] = {
    {"encoding", FIELD_CHOICE, offsetof(Format, encoding),
     "How tensors are written: as nested lists, as objects with base64 data, or as a safetensors "
     "file whose `__metadata__.json` holds the other fields.",
     .choices = ENCODING_NAMES},
    {"dtype", FIELD_CHOICE, offsetof(Format, dtype),
     "For base64 and safetensors; f32 unless given.", .initial = FIELD_UNSET,
     .choices = DTYPE_NAMES},
    {"decimals", FIELD_INTEGER, offsetof(Format, decimals),
     "Rounds floats in JSON to this many places. Without it they read back as the same float32.",
     .initial = FIELD_UNSET, .max = DECIMAL_MAX_PLACES},
    {0},
};

bool format_check(Run *run, const Format *format) {
    if (format->encoding == ENCODING_JSON && format->dtype == DTYPE_F16)
        return field_refuse(run, PATH("dtype"), "conflicting_fields",
                            "applies to binary tensors. Add \"encoding\": \"base64\", or shorten "
                            "JSON with `decimals`.");
    if (format->encoding != ENCODING_JSON && format->decimals != FIELD_UNSET)
        return field_refuse(run, PATH("decimals"), "conflicting_fields",
                            "applies to tensors written as JSON. Remove it, and shorten binary "
                            "ones with \"dtype\": \"f16\".");
    return true;
}

void document_start(Document *document, Run *run) {
    *document = (Document){run, json_object(), json_object(), json_watch_failures()};
    fields_set_defaults(FORMAT_FIELDS, &document->format);
    if (!document->root || !document->shapes)
        error_no_memory(&run->error);
}

void document_finish(Document *document) {
    json_decref(document->root);
    json_decref(document->shapes);
    document->root = document->shapes = NULL;
}

bool document_is_whole(Document *document) {
    if (json_watch_failures() > document->n_failures)
        error_no_memory(&document->run->error);
    return run_ok(document->run);
}

static json_t *checked(Document *document, int failure, json_t *value) {
    if (failure)
        error_no_memory(&document->run->error);
    return failure ? NULL : value;
}

json_t *document_set(Document *document, json_t *object, const char *key, json_t *value) {
    return checked(document, json_object_set_new(object, key, value), value);
}

json_t *document_append(Document *document, json_t *array, json_t *value) {
    return checked(document, json_array_append_new(array, value), value);
}

json_t *document_put(Document *document, const char *key, json_t *value) {
    return document_set(document, document->root, key, value);
}

Text document_label(const Document *document, Arena *arena, int32_t id) {
    if (document->label)
        return document->label(document->label_context, arena, id);
    char *digits = arena_alloc(arena, FRAGMENT_INTEGER_SIZE, 1);
    return (Text){digits, digits ? (size_t)(fragment_integer(id, digits) - digits) : 0};
}

json_t *document_shape(Document *document, const Shape *shape) {
    json_t *list = json_array();
    for (size_t i = 0; i < shape->rank; i++)
        document_append(document, list, json_integer((json_int_t)shape->dims[i]));
    return list;
}

json_t *document_text(Text text) {
    return json_stringn(text.data, text.size);
}

typedef struct {
    const Result *result;
    size_t count;
    float bound;           /* that a value's size must stay below */
    atomic_size_t culprit; /* the index of one that does not, or SIZE_MAX */
} Scan;

enum { SCAN_PART = 16 * 1024, SCAN_COST_PER_VALUE = 6 };

static void scan_part(void *context, size_t part, size_t worker) {
    (void)worker;
    Scan *scan = context;
    const float *values = scan->result->data;
    size_t first = part * SCAN_PART, end = size_min(first + SCAN_PART, scan->count);
    if (scan->bound == INFINITY && kernels.all_finite(values + first, end - first))
        return;
    float null = scan->result->has_nulls ? -INFINITY : 0, bound = scan->bound;
    for (size_t i = first; i < end; i++) {
        if (!(fabsf(values[i]) < bound) && values[i] != null) {
            scan->culprit = i;
            return;
        }
    }
}

static bool check_floats(const Document *document, const char *name, const Result *result) {
    const float beyond_f16 = 65520; /* rounds to infinity */
    bool is_narrowed = document->format.dtype == DTYPE_F16 && result->shape.rank > 0;
    Scan scan = {result, shape_count(&result->shape), is_narrowed ? beyond_f16 : INFINITY,
                 SIZE_MAX};
    op_parallel(document->run, size_div_up(scan.count, SCAN_PART), SCAN_PART * SCAN_COST_PER_VALUE,
                scan_part, &scan);
    if (scan.culprit == SIZE_MAX)
        return true;
    float value = ((const float *)result->data)[scan.culprit];
    if (!isfinite(value))
        return results_refuse_overflow(document->run, name);
    return field_refuse(document->run, PATH("dtype"), "overflow",
                        "is f16, which ends at 65504, but `%s` holds %g. Ask for f32.", name,
                        (double)value);
}

/* No object of a reply has an empty key, so one marks a placeholder: {"": [address, name]}. */
json_t *document_tensor(Document *document, const char *name, const Result *result) {
    if (!run_ok(document->run) ||
        (result->element == ELEMENT_FLOAT && !check_floats(document, name, result)))
        return NULL;
    if (result->shape.rank > 0)
        document_set(document, document->shapes, name, document_shape(document, &result->shape));
    return json_pack("{s:[I,s]}", "", (json_int_t)(uintptr_t)result, name);
}

const Result *document_placeholder(const json_t *node, const char **name) {
    const json_t *pair = json_is_object(node) ? json_object_get(node, "") : NULL;
    if (!pair || json_object_size(node) != 1)
        return NULL;
    *name = json_string_value(json_array_get(pair, 1));
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): a jansson tree can hold no pointer but this way */
    return (const Result *)(uintptr_t)json_integer_value(json_array_get(pair, 0));
}

void document_put_results(Document *document, const Results *results) {
    for (const Result *result = results->first; result && run_continue(document->run);
         result = result->next) {
        json_t *home =
            result->group ? json_object_get(document->root, result->group) : document->root;
        if (!home)
            home = document_put(document, result->group, json_object());
        /* An activation's name is a full name already. */
        const char *name =
            result->group && strcmp(result->group, "activations") != 0
                ? arena_printf(&document->run->kept, "%s.%s", result->group, result->name)
                : result->name;
        document_set(document, home, result->name, document_tensor(document, name, result));
    }
}

void document_warn(Document *document, const char *format, ...) {
    json_t *warnings = json_object_get(document->root, "warnings");
    va_list args;
    va_start(args, format);
    document_append(document,
                    warnings ? warnings : document_put(document, "warnings", json_array()),
                    json_vsprintf(format, args));
    va_end(args);
}

size_t document_memory(const Document *document, const Results *results) {
    /* Predictions, unlike numbers, are text before the reply is read. */
    size_t n_digits =
        document->format.decimals == FIELD_UNSET ? 9 : (size_t)document->format.decimals;
    size_t prediction_size = strlen("{'id':123,'label':'abc','prob':0},") + n_digits;
    size_t n_bytes = 0;
    for (const Result *result = results->first; result; result = result->next) {
        size_t n_texts = result->element == ELEMENT_PREDICTION ? shape_count(&result->shape) : 0;
        n_bytes = size_add(n_bytes,
                           size_add(DOCUMENT_BYTES_PER_TENSOR, size_mul(n_texts, prediction_size)));
    }
    return n_bytes;
}
