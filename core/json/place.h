/* Where in a request or a config a value stands, and errors about it. */
#pragma once

#include <jansson.h>

#include "core/base/run.h"

/* A chain on the stack, spelled out only when there is an error. */
typedef struct Place {
    const struct Place *parent; /* NULL at the top */
    const char *key;            /* or NULL, and then */
    size_t index;               /* it is this item of a list */
} Place;

#define PLACE(parent, key) (&(Place){parent, key, 0})
#define PLACE_AT(parent, index) (&(Place){parent, NULL, index})

/* Records a 422 whose param is the place, as "tokens[0][2]", and whose message starts with it. */
void place_record(Run *run, const Place *place, const char *code, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* The same, yielding false: (run, place, code, format, ...). */
#define place_refuse(...) (place_record(__VA_ARGS__), error_false())

/* "`place` is <the value>, but must be <expected>." */
void place_record_value(Run *run, const Place *place, const char *code, const json_t *value,
                        const char *expected);
#define place_refuse_value(...) (place_record_value(__VA_ARGS__), error_false())
