/*
 * A field's path in a request or a config, such as `masks.bias[0]`, and errors about it. Readers
 * pass the path down as they descend, so every refusal names the exact value.
 */
#pragma once

#include <jansson.h>

#include "core/base/run.h"

/* A chain on the stack, spelled out only when there is an error. */
typedef struct FieldPath {
    const struct FieldPath *parent; /* NULL at the top */
    const char *key;                /* or NULL, and then */
    size_t index;                   /* it is this item of a list */
} FieldPath;

#define PATH(key) PATH_KEY(NULL, key) /* of a field at the top */
#define PATH_KEY(parent, key) (&(FieldPath){parent, key, 0})
#define PATH_ITEM(parent, index) (&(FieldPath){parent, NULL, index})

/* Records a 422 whose param is the path, as "tokens[0][2]", and whose message starts with it. */
void field_error(Run *run, const FieldPath *path, const char *code, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* The same, yielding false: (run, place, code, format, ...). */
#define field_refuse(...) (field_error(__VA_ARGS__), error_false())

/* "`path` is <the value>, but must be <expected>." */
void field_error_value(Run *run, const FieldPath *path, const char *code, const json_t *value,
                       const char *expected);
#define field_refuse_value(...) (field_error_value(__VA_ARGS__), error_false())
