#include "core/jinja/render.h"

#include <stdarg.h>
#include <stdio.h>

#include "core/base/size.h"

/* What any template may use, and how much more for each byte of its variables. */
typedef struct {
    size_t base, per_input_byte;
} Bound;

static const Bound STEPS = {5000000, 64}, MEMORY = {64 * MIB, 256}, OUTPUT = {MIB, 16};

enum { MAX_DEPTH = 256, STEPS_BETWEEN_LOOKS = 4096 /* at the clock */ };

static size_t limit_of(const Render *render, Bound bound) {
    return size_add(bound.base, size_mul(bound.per_input_byte, render->n_input_bytes));
}

Render render_start(Run *run) {
    return (Render){run, {.budget = &run->budget, .error = &run->error}, .line = 1};
}

void render_finish(Render *render) {
    arena_free(&render->arena);
}

static void record(Render *render, bool is_unsupported, const char *format, va_list arguments) {
    char what[400];
    vsnprintf(what, sizeof what, format, arguments);
    error_record(&render->run->error, ERROR_INVALID,
                 is_unsupported ? UNSUPPORTED_TEMPLATE : TEMPLATE_ERROR, NULL, "line %u: %s%s.",
                 render->line, what, is_unsupported ? " is not implemented" : "");
}

void render_fail(Render *render, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    record(render, false, format, arguments);
    va_end(arguments);
}

void render_refuse(Render *render, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    record(render, true, format, arguments);
    va_end(arguments);
}

bool render_spend(Render *render, size_t n_steps) {
    render->n_steps = size_add(render->n_steps, n_steps);
    if (render->n_steps < render->next_look)
        return render_ok(render);
    render->next_look = size_add(render->n_steps, STEPS_BETWEEN_LOOKS);
    if (render->n_steps > limit_of(render, STEPS))
        render_fail(render, "the template takes more than %zu steps", limit_of(render, STEPS));
    return run_continue(render->run);
}

bool render_enter(Render *render) {
    if (render->depth == MAX_DEPTH)
        render_fail(render, "the template nests more than %d deep", MAX_DEPTH);
    if (!render_spend(render, 1))
        return false;
    render->depth++;
    return true;
}

void *render_alloc(Render *render, size_t count, size_t item_size) {
    render->n_bytes = size_add(render->n_bytes, size_mul(count, item_size));
    if (render->n_bytes > limit_of(render, MEMORY))
        render_fail(render, "the template takes more than %zu MiB of memory",
                    limit_of(render, MEMORY) / MIB);
    return arena_zeroed(&render->arena, count, item_size);
}

bool render_check_output(Render *render, size_t n_bytes) {
    if (n_bytes > limit_of(render, OUTPUT))
        render_fail(render, "the template writes more than %zu bytes", limit_of(render, OUTPUT));
    return render_ok(render);
}
