/*
 * A request or a config is a table of fields. One walker checks JSON into a struct, and
 * api/response/schema.c documents the same table.
 */
#pragma once

#include <math.h>
#include <stddef.h>

#include "core/base/indices.h"
#include "core/base/text.h"
#include "core/json/tensor.h"

/* Each with the C type that it fills. An absent field is zeroed, or gets its row's `initial`. */
typedef enum {
    FIELD_END,
    FIELD_BOOL,     /* bool */
    FIELD_TRISTATE, /* int: 0, 1, or FIELD_UNSET */
    FIELD_INTEGER,  /* int64_t, from `min` to `max` */
    FIELD_NUMBER,   /* double, from `min` to `max` */
    FIELD_STRING,   /* const char *, borrowed from the request's tree */
    FIELD_CHOICE,   /* int: an index into `choices` */
    FIELD_CHOICES,  /* unsigned: a bit for each of `choices` that a list names */
    FIELD_INTEGERS, /* Indices: a list that is not empty, each from `min` to `max` */
    FIELD_TEXTS,    /* Texts: a string, or a list of them */
    FIELD_ROWS,     /* Rows: a list of integers from `min` to `max`, or a list of such lists */
    FIELD_TENSOR,   /* Tensor, of `tensor_kind` */
    FIELD_TENSORS,  /* NamedTensors: an object of them */
    FIELD_OBJECT,   /* the struct that `fields` describes */
    FIELD_OBJECTS,  /* List of such structs, each of `item_size` bytes */
    FIELD_GROUP,    /* such a struct, whose fields stand among their neighbours; it has no name */
    FIELD_ANY,      /* const json_t *, which the endpoint checks; `schema` describes it */
    FIELD_CUSTOM,   /* the `item_size` bytes that `read` fills; `schema` describes it */
    FIELD_MISTAKE,  /* nothing: a name that users try, refused with `doc` as the advice */
} FieldType;

/* As `initial`: the value is left for the endpoint to choose, and no default is documented. */
#define FIELD_UNSET (-1)

/* A `max` for what has no bound of its own. */
#define FIELD_LARGE 2147483647.0

typedef struct Field Field;
typedef bool FieldReader(Run *run, const FieldPath *path, const json_t *value, const Field *field,
                         void *out);

struct Field {
    const char *name;
    FieldType type;
    size_t offset;
    const char *doc;
    double initial, min, max;
    bool is_required;
    bool may_be_empty; /* a row of FIELD_ROWS */
    bool may_be_one;   /* FIELD_INTEGERS: a number stands for a list of one */
    const char *alias;
    const char *const *choices; /* ends with NULL */
    TensorKind tensor_kind;
    const Field *fields; /* ends with FIELD_END; beside `choices`, FIELD_MISTAKEs for values */
    size_t item_size;
    const char *schema; /* JSON text */
    FieldReader *read;
};

/* All of these live in run->kept, but for the strings, which are the request's tree's. */

typedef struct {
    const Text *items; /* NULL if absent */
    size_t count;
} Texts;

typedef struct {
    int32_t *items; /* all rows, end to end; NULL if absent */
    size_t *lengths;
    size_t n_rows;
    bool is_flat; /* one row, given without the batch axis */
} Rows;

typedef struct {
    const char **names;
    Tensor *tensors;
    size_t count;
} NamedTensors;

typedef struct {
    void *items;
    size_t count;
} List;

/* Fills `out` from an object. null stands for absent, and an unknown field is an error. */
bool fields_read(Run *run, const FieldPath *path, const json_t *object, const Field *fields,
                 void *out);

/* Reads one value as the field describes, into what `out` points to; the offset is not used. */
bool field_read(Run *run, const FieldPath *path, const json_t *value, const Field *field,
                void *out);

/* What an empty object would give. */
void fields_set_defaults(const Field *fields, void *out);

/*
 * The reverse of fields_read, for a table of INTEGER, NUMBER, CHOICE and TRISTATE fields alone.
 * What is FIELD_UNSET is left out. The caller releases the object, which is NULL on failure.
 */
json_t *fields_write(const Field *fields, const void *in);

/* The object form of a tensor, and its dtypes, which are in DType's order. */
extern const Field PACKED_TENSOR_FIELDS[];
extern const char *const DTYPE_NAMES[];
