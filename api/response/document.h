/*
 * A reply before it is text: a jansson tree for the small parts, in which tensors stand as
 * placeholders. A failed allocation becomes the run's error, so builders check nothing.
 */
#pragma once

#include "core/json/fields.h"
#include "core/tasks/results.h"

typedef enum { ENCODING_JSON, ENCODING_BASE64, ENCODING_SAFETENSORS } TensorEncoding;

/* How tensors are written. FORMAT_FIELDS is its group of request fields. */
typedef struct {
    int encoding; /* TensorEncoding */
    int dtype;    /* DType, or FIELD_UNSET */
    int64_t decimals;
    bool is_bare; /* base64 as a string, with no dtype and shape around it */
} Format;

extern const Field FORMAT_FIELDS[];
#define FIELD_FORMAT(offset) \
    { NULL, FIELD_GROUP, offset, .fields = FORMAT_FIELDS }

#define SAFETENSORS_TYPE "application/octet-stream"

/* Refuses settings that the encoding would ignore. */
bool format_check(Run *run, const Format *format);

typedef struct {
    Run *run;
    json_t *root, *shapes;
    size_t n_failures; /* of jansson's allocations, before it was started */
    Format format;
    /* For document_label. Without it, an id is called by its number. */
    Text (*label)(const void *context, Arena *arena, int32_t id);
    const void *label_context;
} Document;

void document_start(Document *document, Run *run);
void document_finish(Document *document);

/* run_ok, after counting as an error any allocation that has failed inside jansson since the start.
 */
bool document_is_whole(Document *document);

/* These take over `value`, and return it, or NULL on failure. `object` NULL is a failure too. */
json_t *document_set(Document *document, json_t *object, const char *key, json_t *value);
json_t *document_append(Document *document, json_t *array, json_t *value);

/* document_set on the root. */
json_t *document_put(Document *document, const char *key, json_t *value);

/* What a token or a class is called, in `arena` or in the model. */
Text document_label(const Document *document, Arena *arena, int32_t id);

/* New values. */
json_t *document_shape(Document *document, const Shape *shape);
json_t *document_text(Text text); /* NULL if text.data is */

/*
 * A placeholder for a result, which must outlive the reply. Its shape goes into `shapes` under
 * `name`, also its name in a safetensors file. A result that overflowed is refused here.
 */
json_t *document_tensor(Document *document, const char *name, const Result *result);

/* The result that a node stands for, or NULL; and its name. */
const Result *document_placeholder(const json_t *node, const char **name);

/* Puts each result under its name, in its group if it has one. */
void document_put_results(Document *document, const Results *results);

void document_warn(Document *document, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* What a tree and its text take for a tensor's placeholder, and for a token's id and piece. */
enum { DOCUMENT_BYTES_PER_TENSOR = 1100, DOCUMENT_BYTES_PER_TOKEN = 190 };

/* About what putting these results in a reply will take, to refuse it before the work. */
size_t document_memory(const Document *document, const Results *results);
