/*
 * `for`, and its variable `loop`. As in Jinja, a loop's own `if` is asked about an item only when
 * the item is needed, so it sees what the turns before have done to a namespace.
 */
#include "core/jinja/interpreter.h"

typedef struct Loop {
    const Node *node;
    const Scope *scope; /* around the loop; NULL while its `if` runs, and after its end */
    Items all, kept;    /* before and after the `if` */
    size_t n_asked, index;
} Loop;

static bool is_kept(Loop *loop, Value item) {
    const Scope *outer = loop->scope;
    Scope scope = scope_open(outer, NULL);
    loop->scope = NULL;
    scope_assign(&scope, loop->node->target, item);
    bool keeps = value_is_true(evaluate(&scope, loop->node->test));
    loop->scope = outer;
    scope_close(&scope);
    return keeps;
}

/* Whether there is a turn of this number. */
static bool reaches(Render *render, Loop *loop, size_t index) {
    while (index >= loop->kept.count && loop->n_asked < loop->all.count && render_ok(render)) {
        Value item = loop->all.at[loop->n_asked++];
        if (is_kept(loop, item))
            items_add(render, &loop->kept, item);
    }
    return index < loop->kept.count && render_ok(render);
}

void execute_for(const Scope *scope, const Node *node, Draft *out) {
    Render *render = scope->render;
    Items items = value_iterate(render, evaluate(scope, node->subject));
    Loop *loop = RENDER_NEW(render, Loop);
    if (!loop)
        return;
    *loop = node->test ? (Loop){node, scope, .all = items} : (Loop){node, scope, .kept = items};
    bool has_ended_a_turn = false; /* Jinja runs `else` even if every turn was cut short */
    for (Flow flow = FLOW_ON; flow != FLOW_BREAK && reaches(render, loop, loop->index);
         loop->index++) {
        Scope turn = scope_open(scope, node->body);
        scope_bind(&turn, text_of("loop"), (Value){VALUE_LOOP, .loop = loop});
        scope_assign(&turn, node->target, loop->kept.at[loop->index]);
        flow = execute(&turn, node->body->items, out);
        has_ended_a_turn |= flow == FLOW_ON;
        scope_close(&turn);
    }
    loop->scope = NULL;
    if (node->otherwise && !has_ended_a_turn) {
        Scope last = scope_open(scope, node->otherwise);
        execute(&last, node->otherwise->items, out);
        scope_close(&last);
    }
}

static int64_t count_turns(Render *render, Loop *loop) {
    reaches(render, loop, SIZE_MAX);
    return (int64_t)loop->kept.count;
}

Value loop_attribute(Render *render, Loop *loop, Text name) {
    if (!loop->scope) {
        render_refuse(render, "using `loop` outside its body");
        return UNDEFINED;
    }
    size_t i = loop->index;
    if (name_is(name, "index0"))
        return value_integer((int64_t)i);
    if (name_is(name, "index"))
        return value_integer((int64_t)i + 1);
    if (name_is(name, "first"))
        return value_bool(i == 0);
    if (name_is(name, "last"))
        return value_bool(!reaches(render, loop, i + 1));
    if (name_is(name, "previtem"))
        return i > 0 ? loop->kept.at[i - 1] : value_undefined(name);
    if (name_is(name, "nextitem"))
        return reaches(render, loop, i + 1) ? loop->kept.at[i + 1] : value_undefined(name);
    if (name_is(name, "length"))
        return value_integer(count_turns(render, loop));
    if (name_is(name, "revindex"))
        return value_integer(count_turns(render, loop) - (int64_t)i);
    if (name_is(name, "revindex0"))
        return value_integer(count_turns(render, loop) - (int64_t)i - 1);
    if (name_is_among(name, "cycle changed depth depth0"))
        render_refuse(render, "`loop.%.*s`", QUOTED(name));
    return value_undefined(name);
}
