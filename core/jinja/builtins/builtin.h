/*
 * Filters, tests, methods and globals are rows of tables. A row names its parameters as Python
 * does, and one function matches a call's arguments to them.
 */
#pragma once

#include "core/jinja/values/value.h"

typedef struct {
    Items positional;
    Value keywords; /* a dict, or undefined if there are none */
} Arguments;

static inline size_t arguments_count(const Arguments *arguments) {
    Value keywords = arguments->keywords;
    return arguments->positional.count +
           (keywords.kind == VALUE_DICT ? keywords.dict->keys.count : 0);
}

enum { MAX_PARAMETERS = 4 };

/* One call of a builtin. */
typedef struct {
    Render *render;
    const char *name; /* in backquotes, for messages */
    unsigned variant;
    Value self;               /* what is filtered or tested, or has the method */
    Value at[MAX_PARAMETERS]; /* by parameter; VALUE_OMITTED where none was given */
    Arguments arguments;      /* as they were given */
} Invocation;

/* A table ends with a row of zeros. */
typedef struct Builtin {
    const char *name;
    Value (*function)(const Invocation *call); /* NULL if it is not implemented */
    const char *parameters[MAX_PARAMETERS];
    size_t n_required;
    unsigned variant; /* tells apart the rows that share a function */
    bool is_variadic; /* reads `arguments` itself */
} Builtin;

extern const Builtin JINJA_GLOBALS[], JINJA_TESTS[], VALUE_FILTERS[], LIST_FILTERS[],
    STRING_METHODS[];

static inline bool name_is(Text name, const char *word) {
    return text_equals(name, text_of(word));
}

/* `words` has spaces between them. */
bool name_is_among(Text name, const char *words);

const Builtin *builtin_find(const Builtin *table, Text name); /* or NULL */
Value builtin_call(Render *render, const Builtin *builtin, Value self, const Arguments *arguments);

/* Each finds the one of this name, and calls it. */
Value builtin_filter(Render *render, Text name, Value self, const Arguments *arguments);
bool builtin_test(Render *render, Text name, Value self, const Arguments *arguments);

/* An integer argument that may be omitted, or none. */
int64_t invocation_integer(const Invocation *call, size_t index, int64_t otherwise);

/*
 * members.c: owner.name tries Python's attributes and then the items, and owner[key] the other way
 * round. So `schema.items` is a method even where `schema["items"]` is a value.
 */

Value member_by_dot(Render *render, Value owner, Text name);
Value member_by_brackets(Render *render, Value owner, Value key);

/* string_methods.c: those that serve as filters too. They take any value, as its text. */

Value builtin_strip(const Invocation *call);  /* the variant is StripEnds */
Value builtin_recase(const Invocation *call); /* the variant is a Casing */
Value builtin_replace(const Invocation *call);
Items string_lines(Render *render, String string); /* str.splitlines */
