/*
 * Python's values, as a template sees them. They live in the Render's arena and never change, but
 * for a namespace. Integers have 64 bits and floats are finite: going past either is refused.
 */
#pragma once

#include <jansson.h>

#include "core/jinja/values/string.h"

typedef enum {
    VALUE_UNDEFINED, /* prints as nothing and is empty, but any other use is an error */
    VALUE_NONE,
    VALUE_BOOL,
    VALUE_INTEGER,
    VALUE_FLOAT,
    VALUE_STRING,
    VALUE_MARKUP, /* a string from `safe`, which escapes what is added to it */
    VALUE_LIST,
    VALUE_TUPLE,
    VALUE_RANGE,
    VALUE_VIEW,      /* of a dict: keys(), values() or items() */
    VALUE_GENERATOR, /* from `map` and its like: always true, of no length, and read once */
    VALUE_DICT,
    VALUE_NAMESPACE,
    VALUE_LOOP,
    VALUE_MACRO,
    VALUE_FUNCTION,
    VALUE_OMITTED, /* an argument that a builtin was not given. No template sees one. */
} ValueKind;

/* Sets of kinds. */
#define KIND(name) (1U << VALUE_##name)
#define KINDS_INTEGER (KIND(BOOL) | KIND(INTEGER))
#define KINDS_NUMBER (KINDS_INTEGER | KIND(FLOAT))
#define KINDS_TEXT (KIND(STRING) | KIND(MARKUP))
#define KINDS_ARRAY (KIND(LIST) | KIND(TUPLE))
#define KINDS_ITEMS (KINDS_ARRAY | KIND(RANGE) | KIND(VIEW))
#define KINDS_ABSENT (KIND(NONE) | KIND(OMITTED))

typedef struct Value Value;

/* Start from zero. */
typedef struct {
    Value *at;
    size_t count, capacity;
} Items;

typedef struct {
    Items keys, values; /* in the order of insertion */
} Dict;

typedef struct {
    Items items;
    bool is_spent;
} Generator;

struct Value {
    ValueKind kind;
    union {
        Text name;       /* that was not defined; may be empty */
        int64_t integer; /* or a bool */
        double number;
        String string;
        Items items;
        Generator *generator;
        Dict *dict; /* or a namespace */
        struct Loop *loop;
        struct Macro *macro;
        struct {
            const struct Builtin *builtin;
            const Value *self; /* of a method, or NULL */
        } function;
    };
};

#define UNDEFINED ((Value){VALUE_UNDEFINED})
#define NONE ((Value){VALUE_NONE})

static inline bool value_is(Value value, unsigned kinds) {
    return kinds >> value.kind & 1;
}

static inline Value value_undefined(Text name) {
    return (Value){VALUE_UNDEFINED, .name = name};
}

static inline Value value_bool(bool truth) {
    return (Value){VALUE_BOOL, .integer = truth};
}

static inline Value value_integer(int64_t integer) {
    return (Value){VALUE_INTEGER, .integer = integer};
}

static inline Value value_string(String string) {
    return (Value){VALUE_STRING, .string = string};
}

static inline Value value_items(ValueKind kind, Items items) {
    return (Value){kind, .items = items};
}

Value value_float(Render *render, double number);
Value value_generator(Render *render, Items items);
Value value_dict(Render *render); /* a new, empty one */

/* Copies, whose strings and keys all have this origin. They count as the template's input. */
Value value_from_text(Render *render, Text text, Origin origin);
Value value_from_json(Render *render, const json_t *json, Origin origin);

void items_add(Render *render, Items *items, Value item);

/* These take a dict or a namespace. Finding yields NULL if there is no such key. */
Value *dict_find(Render *render, Value dict, Value key);
void dict_set(Render *render, Value dict, Value key, Value value);
Items dict_pairs(Render *render, Value dict); /* tuples of key and value */

/* As "a string". */
const char *value_kind_name(Value value);

/* Whether it is of one of these kinds. If not, fails: "`user` cannot take a list". */
bool value_expect(Render *render, Value value, unsigned kinds, const char *user);

/* What it holds, which must be of that kind. */
int64_t value_as_integer(Render *render, Value value, const char *user);
String value_as_string(Render *render, Value value, const char *user);

bool value_is_true(Value value);
size_t value_length(Render *render, Value value);

/* What a `for` would go through: characters, keys or items. */
Items value_iterate(Render *render, Value value);

/* compare.c */

bool value_equals(Render *render, Value left, Value right);
int value_order(Render *render, Value left, Value right); /* negative, zero or positive */
bool value_contains(Render *render, Value container, Value item);

/* Stable. Puts `items` in the order of `keys`, which has one for each, and sorts those too. */
void items_sort(Render *render, Items items, Items keys, bool is_reversed);

/* operators.c */

typedef enum {
    OP_ADD,
    OP_SUBTRACT,
    OP_MULTIPLY,
    OP_DIVIDE,
    OP_FLOOR_DIVIDE,
    OP_MODULO,
    OP_POWER,
    OP_CONCAT,
    OP_EQUAL,
    OP_NOT_EQUAL,
    OP_LESS,
    OP_LESS_EQUAL,
    OP_GREATER,
    OP_GREATER_EQUAL,
    OP_IN,
    OP_NOT_IN,
    OP_AND, /* these two are the evaluator's, since they may skip their right side */
    OP_OR,
} Operator;

extern const char *const OPERATOR_SYMBOLS[];

Value value_operate(Render *render, Operator operation, Value left, Value right);
Value value_negate(Render *render, Value value);

/* subscript.c */

/* value[key], with no turning to attributes. False if there is no such item. */
bool value_find_item(Render *render, Value value, Value key, Value *item);

/* value[start:stop:step], in which any may be none. */
Value value_slice(Render *render, Value value, Value start, Value stop, Value step);

/* print.c */

String value_to_string(Render *render, Value value); /* str() */

/* The settings of json.dumps. */
typedef struct {
    bool is_ascii, sorts_keys, is_indented;
    String indent, after_item, after_key;
} JsonStyle;

String value_to_json(Render *render, Value value, const JsonStyle *style);

/* format.c */

String string_interpolate(Render *render, String format, Items arguments); /* the % operator */
String string_format(Render *render, String format, Items arguments, Value keywords);
