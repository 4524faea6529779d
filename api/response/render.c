#include "api/response/render.h"

#include <stdio.h>
#include <stdlib.h>

#include "core/base/size.h"
#include "core/io/safetensors.h"
#include "core/kernels/kernels.h"

/* Tensors are written at once up to this many values in all, so a small reply knows its size. */
enum { EAGER_VALUES = 2048 };
enum { FIRST_PAGE = 2048, LARGEST_PAGE = 255 * 1024 /* four fill a block of an arena */ };

typedef struct {
    const Document *document;
    Arena *arena;
    Fragment *first, **link;
    Fragment *page; /* the last fragment, if text is being added to it */
    char *end;      /* of that text */
    size_t room, page_size;
    size_t n_eager, n_members; /* so far */
    /* For safetensors: the header's entries, and the data that they describe. */
    json_t *entries;
    Fragment *data, **data_link;
    size_t data_size;
} Writer;

static bool is_ok(const Writer *writer) {
    return run_ok(writer->document->run);
}

static Fragment *link_fragment(Writer *writer, Fragment ***link, Fragment fragment) {
    Fragment *added = arena_copy(writer->arena, &fragment, sizeof fragment);
    if (added) {
        **link = added;
        *link = &added->next;
    }
    return added;
}

/* Room for `size` more bytes of text, or NULL. Follow it with commit. */
static char *reserve(Writer *writer, size_t size) {
    if (size > writer->room) {
        writer->page_size = size_min(size_max(2 * writer->page_size, FIRST_PAGE), LARGEST_PAGE);
        writer->room = size_max(size, writer->page_size);
        writer->end = arena_alloc(writer->arena, writer->room, 1);
        writer->page = NULL;
    }
    if (!writer->page)
        writer->page = link_fragment(writer, &writer->link, (Fragment){.bytes = writer->end});
    return is_ok(writer) ? writer->end : NULL;
}

static void commit(Writer *writer, char *end) {
    writer->page->n_items += (size_t)(end - writer->end);
    writer->room -= (size_t)(end - writer->end);
    writer->end = end;
}

static void write_text(Writer *writer, const char *text) {
    char *out = reserve(writer, strlen(text) + 1);
    if (out)
        commit(writer, stpcpy(out, text));
}

static void write_char(Writer *writer, char c) {
    char *out = reserve(writer, 1);
    if (out) {
        *out = c;
        commit(writer, out + 1);
    }
}

static void write_integer(Writer *writer, long long number) {
    char *out = reserve(writer, FRAGMENT_INTEGER_SIZE);
    if (out)
        commit(writer, fragment_integer(number, out));
}

static void write_float(Writer *writer, float number, int decimals) {
    char *out = reserve(writer, DECIMAL_MAX_SIZE + DECIMAL_SLACK);
    if (out)
        commit(writer, kernels.write_decimals(out, &number, 1, decimals) - 1);
}

/* `text` is valid UTF-8, which JSON takes as it is. */
static void write_string(Writer *writer, Text text) {
    char *out = reserve(writer, size_add(size_mul(text.size, 6), 3));
    if (!out)
        return;
    *out++ = '"';
    for (size_t i = 0; i < text.size; i++) {
        char c = text.data[i];
        if (c == '"' || c == '\\' || c == '\n')
            *out++ = '\\';
        if ((unsigned char)c < 0x20 && c != '\n')
            out += sprintf(out, "\\u%04x", c);
        else
            *out++ = c == '\n' ? 'n' : c;
    }
    *out++ = '"';
    commit(writer, out);
}

static void write_prediction(Writer *writer, Arena *labels, Prediction prediction) {
    const Document *document = writer->document;
    if (prediction.id < 0) {
        write_text(writer, "null");
        return;
    }
    write_text(writer, "{\"id\":");
    write_integer(writer, prediction.id);
    write_text(writer, ",\"label\":");
    ArenaMark mark = arena_mark(labels);
    write_string(writer, document_label(document, labels, prediction.id));
    arena_release(labels, mark);
    write_text(writer, ",\"prob\":");
    write_float(writer, prediction.probability, (int)document->format.decimals);
    write_char(writer, '}');
}

static void write_predictions(Writer *writer, const Result *result) {
    size_t count = shape_count(&result->shape);
    /* Not the run's scratch, which may hold the text being written. */
    Arena labels = {.error = &writer->document->run->error};
    for (size_t i = 0; i < count && run_continue(writer->document->run); i++) {
        char brackets[SHAPE_MAX_RANK + 2];
        *fragment_open(&result->shape, i, brackets) = '\0';
        write_text(writer, brackets);
        write_prediction(writer, &labels, ((const Prediction *)result->data)[i]);
        *fragment_close(&result->shape, i, brackets) = '\0';
        write_text(writer, brackets);
    }
    arena_free(&labels);
}

static void write_fragment(Writer *writer, FragmentKind kind, const Result *tensor) {
    const Format *format = &writer->document->format;
    Fragment fragment = {.kind = kind,
                         .n_items = shape_count(&tensor->shape),
                         .tensor = tensor,
                         .decimals = (int)format->decimals,
                         .is_f16 = format->dtype == DTYPE_F16};
    /* A lone number is never put off: in safetensors it is part of the header's text. */
    if (tensor->shape.rank > 0 && writer->n_eager + fragment.n_items > EAGER_VALUES) {
        link_fragment(writer, &writer->link, fragment);
        writer->page = NULL;
        return;
    }
    writer->n_eager += fragment.n_items;
    char *out = reserve(writer, fragment_room(&fragment, fragment.n_items));
    if (out)
        commit(writer, fragment_write(&fragment, 0, fragment.n_items, out));
}

/* Lone numbers and predictions are JSON in every encoding. */
static bool is_array(const Result *tensor) {
    return tensor->shape.rank > 0 && tensor->element != ELEMENT_PREDICTION;
}

static void write_tensor(Writer *writer, const Result *tensor) {
    const Format *format = &writer->document->format;
    if (tensor->element == ELEMENT_PREDICTION) {
        write_predictions(writer, tensor);
    } else if (format->encoding != ENCODING_BASE64 || !is_array(tensor) ||
               tensor->element != ELEMENT_FLOAT) {
        write_fragment(writer, FRAGMENT_JSON, tensor);
    } else {
        if (!format->is_bare) {
            write_text(writer,
                       format->dtype == DTYPE_F16 ? "{\"dtype\":\"f16\"" : "{\"dtype\":\"f32\"");
            for (size_t i = 0; i < tensor->shape.rank; i++) {
                write_text(writer, i ? "," : ",\"shape\":[");
                write_integer(writer, (long long)tensor->shape.dims[i]);
            }
            write_text(writer, "],\"data\":");
        }
        write_char(writer, '"');
        write_fragment(writer, FRAGMENT_BASE64, tensor);
        write_text(writer, format->is_bare ? "\"" : "\"}");
    }
}

/* In a safetensors reply, moves a tensor from the JSON into the file. Returns whether it did. */
static bool move_to_file(Writer *writer, const json_t *node) {
    static const char *const dtypes[] = {
        [ELEMENT_FLOAT] = "F32", [ELEMENT_INDEX] = "I32", [ELEMENT_FLAG] = "BOOL"};
    const char *name;
    const Result *tensor = writer->entries ? document_placeholder(node, &name) : NULL;
    if (!tensor || !is_array(tensor))
        return false;
    size_t count = shape_count(&tensor->shape), start = writer->data_size;
    bool is_f16 = tensor->element == ELEMENT_FLOAT && writer->document->format.dtype == DTYPE_F16;
    Fragment fragment =
        is_f16
            ? (Fragment){.kind = FRAGMENT_F16, .n_items = count, .tensor = tensor}
            : (Fragment){.n_items = count * element_size(tensor->element), .bytes = tensor->data};
    link_fragment(writer, &writer->data_link, fragment);
    writer->data_size += fragment_size(&fragment);
    json_t *entry = safetensors_entry(is_f16 ? "F16" : dtypes[tensor->element], &tensor->shape,
                                      start, writer->data_size);
    if (json_object_set_new(writer->entries, name, entry) != 0)
        error_no_memory(&writer->document->run->error);
    return true;
}

static void write_node(Writer *writer, const json_t *node);

static void write_object(Writer *writer, const json_t *object) {
    bool is_first = true;
    const char *key;
    const json_t *value;
    write_char(writer, '{');
    json_object_foreach ((json_t *)object, key, value) {
        if (!run_continue_at(writer->document->run, writer->n_members++))
            return;
        if (move_to_file(writer, value))
            continue;
        if (!is_first)
            write_char(writer, ',');
        write_string(writer, text_of(key));
        write_char(writer, ':');
        write_node(writer, value);
        is_first = false;
    }
    write_char(writer, '}');
}

/* A real is a setting or a float32 result: the first needs all its digits, the second its own. */
static void write_real(Writer *writer, double number) {
    char text[32];
    snprintf(text, sizeof text, "%.15g", number);
    if (strtod(text, NULL) == number)
        write_text(writer, text);
    else
        write_float(writer, (float)number, DECIMAL_EXACT);
}

static void write_array(Writer *writer, const json_t *array) {
    write_char(writer, '[');
    for (size_t i = 0, size = json_array_size(array);
         i < size && run_continue_at(writer->document->run, i); i++) {
        if (i > 0)
            write_char(writer, ',');
        write_node(writer, json_array_get(array, i));
    }
    write_char(writer, ']');
}

static void write_node(Writer *writer, const json_t *node) {
    const char *name;
    const Result *tensor = document_placeholder(node, &name);
    if (tensor) {
        write_tensor(writer, tensor);
    } else if (json_is_object(node)) {
        write_object(writer, node);
    } else if (json_is_array(node)) {
        write_array(writer, node);
    } else if (json_is_string(node)) {
        write_string(writer, (Text){json_string_value(node), json_string_length(node)});
    } else if (json_is_integer(node)) {
        write_integer(writer, json_integer_value(node));
    } else if (json_is_real(node)) {
        write_real(writer, json_real_value(node));
    } else {
        write_text(writer, json_is_null(node) ? "null" : json_is_true(node) ? "true" : "false");
    }
}

static void writer_start(Writer *writer, const Document *document, Arena *arena) {
    *writer = (Writer){document, arena};
    writer->link = &writer->first;
    writer->data_link = &writer->data;
}

/* The text of fragments that are all bytes, in one piece. */
static Text join(Arena *arena, const Fragment *fragments) {
    size_t size = 0;
    for (const Fragment *fragment = fragments; fragment; fragment = fragment->next)
        size += fragment->n_items;
    char *text = arena_alloc(arena, size, 1), *end = text;
    for (const Fragment *fragment = fragments; text && fragment; fragment = fragment->next)
        end = mempcpy(end, fragment->bytes, fragment->n_items);
    return (Text){text, size};
}

static Fragment *render_safetensors(const Document *document, Arena *arena) {
    Writer fields;
    writer_start(&fields, document, arena);
    fields.entries = json_object();
    if (!fields.entries)
        error_no_memory(&document->run->error);
    write_node(&fields, document->root);
    json_t *json = is_ok(&fields) ? document_text(join(arena, fields.first)) : NULL;
    if (json_object_set_new(fields.entries, SAFETENSORS_METADATA,
                            json_pack("{s:o}", "json", json)) != 0)
        error_no_memory(&document->run->error);
    Text head = safetensors_head(arena, fields.entries);
    json_decref(fields.entries);
    Fragment first = {.next = fields.data, .n_items = head.size, .bytes = head.data};
    return is_ok(&fields) ? arena_copy(arena, &first, sizeof first) : NULL;
}

static Fragment *render_between(const Document *document, Arena *arena, const char *before,
                                const char *after) {
    Writer writer;
    writer_start(&writer, document, arena);
    write_text(&writer, before);
    write_node(&writer, document->root);
    write_text(&writer, after);
    return is_ok(&writer) ? writer.first : NULL;
}

Fragment *render_body(const Document *document, Arena *arena) {
    return document->format.encoding == ENCODING_SAFETENSORS
               ? render_safetensors(document, arena)
               : render_between(document, arena, "", "\n");
}

Fragment *render_event(const Document *document, Arena *arena) {
    return render_between(document, arena, "data: ", "\n\n");
}
