/*
 * The first thing that went wrong, in words that the user can act on. Later errors are dropped,
 * since they follow from the first. An Error holds its own text, so that recording one never
 * allocates, and running out of memory is reported like anything else.
 */
#pragma once

#include <stdbool.h>

/* Whose fault it is. api/api.c maps each kind to an HTTP status. */
typedef enum {
    ERROR_NONE,
    ERROR_SYNTAX,       /* could not be parsed at all */
    ERROR_UNAUTHORIZED, /* lacks the key */
    ERROR_FORBIDDEN,    /* asks for what the operator has not turned on */
    ERROR_NOT_FOUND,    /* names a route, model or file that does not exist */
    ERROR_METHOD,       /* the route exists, the method does not */
    ERROR_LIMIT,        /* valid, but past a limit that the operator set */
    ERROR_INVALID,      /* parsed, but asks for something impossible or unsupported */
    ERROR_BUSY,         /* would succeed on a less loaded server */
    ERROR_UNAVAILABLE,  /* the server is draining, or the system refused a resource */
    ERROR_DEADLINE,     /* ran out of time */
    ERROR_CANCELLED,    /* nobody waits for the answer any more */
    ERROR_INTERNAL,     /* our fault */
} ErrorKind;

/* Start from zero: `Error error = {0}`. */
typedef struct {
    ErrorKind kind;
    const char *code;  /* a static, stable word for programs, such as "shape_mismatch" */
    char param[160];   /* the path of the field at fault, or empty */
    char message[768]; /* what was found, what is expected, how to mend it; one line */
} Error;

/*
 * Records an error unless one is recorded already. `param` may be NULL. Whatever the arguments
 * hold, the stored texts are valid UTF-8 with no control characters, so users' words may be quoted.
 */
void error_record(Error *error, ErrorKind kind, const char *code, const char *param,
                  const char *format, ...) __attribute__((format(printf, 5, 6)));

/* Puts context, such as a file's name, and ": " before the recorded message. */
void error_add_context(Error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Takes over the error of some inner work, unless one is recorded already. */
void error_pass_on(Error *error, const Error *inner);

/* The value of the macros below: a call, so that they can also stand alone as statements. */
static inline bool error_false(void) {
    return false;
}

/* Record and yield false, for `return error_set(...)`. Macros let analysers see the false. */
#define error_set(...) (error_record(__VA_ARGS__), error_false())
#define error_invalid(error, ...) error_set(error, ERROR_INVALID, __VA_ARGS__)
#define error_no_memory(error) \
    error_set(error, ERROR_UNAVAILABLE, "out_of_memory", NULL, "The system is out of memory.")
