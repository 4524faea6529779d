/*
 * One rendering of a template: its memory, its first error, and the bounds on its steps, depth,
 * memory and output. All but the depth grow with the variables, so that they stop a template that
 * runs away and not a conversation that is long. The Run's deadline and budget apply as well.
 *
 * After an error every operation does nothing and yields something empty, so callers check only
 * where they would loop.
 */
#pragma once

#include "core/base/run.h"

#define TEMPLATE_ERROR "template_error"             /* where Jinja fails too, or a bound is met */
#define UNSUPPORTED_TEMPLATE "unsupported_template" /* valid Jinja that is not implemented */

typedef struct {
    Run *run;
    Arena arena;          /* holds every value */
    size_t n_input_bytes; /* of the variables */
    size_t n_steps, n_bytes, next_look;
    unsigned depth;
    unsigned line;   /* of the template, for messages */
    bool has_raised; /* the error is the template's own, from raise_exception */
} Render;

Render render_start(Run *run);
void render_finish(Render *render);

static inline bool render_ok(const Render *render) {
    return run_ok(render->run);
}

/* Each records an error that starts with the line. The second adds " is not implemented". */
void render_fail(Render *render, const char *format, ...) __attribute__((format(printf, 2, 3)));
void render_refuse(Render *render, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Accounts for work about to be done: a step is a node, an item or a character. */
bool render_spend(Render *render, size_t n_steps);

/* The same for bytes that the C library will search or compare. */
static inline bool render_scan(Render *render, size_t n_bytes) {
    return render_spend(render, 1 + n_bytes / 16);
}

/* These go around every recursion. Leave only if entering succeeded. */
bool render_enter(Render *render);
static inline void render_leave(Render *render) {
    render->depth--;
}

/* Zeroed room for `count` items, or NULL. */
void *render_alloc(Render *render, size_t count, size_t item_size);
#define RENDER_NEW(render, Type) ((Type *)render_alloc(render, 1, sizeof(Type)))

/* Fails if the template may not write this much. */
bool render_check_output(Render *render, size_t n_bytes);

/* A name's length for "%.*s", cut to what a message should quote. */
#define QUOTED(text) (int)((text).size < 60 ? (text).size : 60), (text).data
