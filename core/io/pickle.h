/*
 * Python's pickle format, read as data.
 *
 * A pickle is a program for a stack machine, and Python runs it: it imports what the program names,
 * and calls it. This reader runs the same machine but imports and calls nothing. A name stays a
 * name, and a call stays a name with its arguments, for pytorch.c to recognise or pass over.
 */
#pragma once

#include <stdint.h>

#include "core/base/arena.h"
#include "core/base/text.h"

typedef enum {
    PICKLE_OTHER, /* what no tensor needs: floats, booleans, bytes, sets, huge integers */
    PICKLE_NONE,
    PICKLE_INTEGER,
    PICKLE_STRING,
    PICKLE_LIST,      /* or a tuple */
    PICKLE_DICT,      /* or an OrderedDict: its items are keys and values in turn */
    PICKLE_NAME,      /* of a class or a function */
    PICKLE_CALL,      /* a name, with the arguments as its items */
    PICKLE_REFERENCE, /* to data outside the pickle, with the items of its "persistent id" */
} PickleKind;

/* Values are shared, and a list may even hold itself: do not recurse. */
typedef struct PickleValue PickleValue;
struct PickleValue {
    PickleKind kind;
    int64_t integer;
    Text module, text; /* `text` is a string, or a name within `module` */
    PickleValue **items;
    size_t n_items, capacity;
};

/*
 * Reads the pickle at the start of `*bytes`, in protocol 2 to 5, and moves past it. The result
 * lives in `arena` and points into the bytes. Its references are also appended to that list.
 * Returns NULL if the pickle is malformed, which sets no error, or if the arena fails.
 */
const PickleValue *pickle_read(Arena *arena, Text *bytes, PickleValue *references);

/* Past the last item there are only values of kind PICKLE_OTHER, so that checks can be chained. */
const PickleValue *pickle_item(const PickleValue *value, size_t index);

/* Whether this is a name, or a call, of `module.name`. */
bool pickle_names(const PickleValue *value, const char *module, const char *name);
