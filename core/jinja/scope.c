#include "core/jinja/scope.h"

#include "core/jinja/builtins/builtin.h"

/* In run->scratch, so that a long loop reuses the room. */
struct Binding {
    Text name;
    Value value;
    Binding *next;
};

Scope scope_open(const Scope *outer, const Node *block) {
    return (Scope){outer->render, outer, block ? block->mentions : NULL, outer->variables,
                   .mark = arena_mark(&outer->render->run->scratch)};
}

void scope_close(Scope *scope) {
    for (Macro *macro = scope->macros; macro; macro = macro->next)
        macro->scope = NULL;
    arena_release(&scope->render->run->scratch, scope->mark);
}

static bool is_named(Render *render, Text name, Text sought) {
    return render_scan(render, sought.size) && text_equals(name, sought);
}

static Binding *find_binding(const Scope *scope, Text name) {
    Binding *binding = scope->bindings;
    while (binding && !is_named(scope->render, binding->name, name))
        binding = binding->next;
    return binding;
}

/*
 * Jinja decides before it runs whose a name is. If the outermost block to mention it starts by
 * assigning it, it is that block's, and undefined until then whatever the caller gave.
 */
static bool is_hidden(const Scope *scope, Text name) {
    bool hides = false;
    for (; scope; scope = scope->outer) {
        const Mention *first = scope->mentions;
        while (first && !is_named(scope->render, first->name, name))
            first = first->next;
        hides = first ? first->is_assigned : hides;
    }
    return hides;
}

Value scope_look_up(const Scope *scope, Text name) {
    Render *render = scope->render;
    Value variables = scope->variables;
    for (const Scope *at = scope; at; at = at->outer) {
        const Binding *binding = find_binding(at, name);
        if (binding)
            return binding->value;
    }
    const Value *given = dict_find(render, variables, value_string((String){name}));
    const Builtin *global = given ? NULL : builtin_find(JINJA_GLOBALS, name);
    if ((!given && !global) || is_hidden(scope, name))
        return value_undefined(name);
    return given ? *given : (Value){VALUE_FUNCTION, .function = {global}};
}

void scope_bind(Scope *scope, Text name, Value value) {
    Binding *binding = find_binding(scope, name);
    if (binding) {
        binding->value = value;
    } else if ((binding = ARENA_NEW(&scope->render->run->scratch, Binding, 1))) {
        *binding = (Binding){name, value, scope->bindings};
        scope->bindings = binding;
    }
}

static void unpack(Scope *scope, const Node *targets, Value value) {
    Items items = value_iterate(scope->render, value);
    size_t i = 0;
    for (; targets && i < items.count && render_ok(scope->render); targets = targets->next)
        scope_assign(scope, targets, items.at[i++]);
    if (targets || i < items.count)
        render_fail(scope->render, "there are too %s values to unpack", targets ? "few" : "many");
}

void scope_assign(Scope *scope, const Node *target, Value value) {
    if (target->kind == NODE_NAME) {
        scope_bind(scope, target->name, value);
    } else if (target->kind == NODE_TUPLE) {
        unpack(scope, target->items, value);
    } else {
        Value owner = scope_look_up(scope, target->subject->name);
        if (value_expect(scope->render, owner, KIND(NAMESPACE), "setting an attribute"))
            dict_set(scope->render, owner, value_string((String){target->name}), value);
    }
}

void scope_define_macro(Scope *scope, const Node *node) {
    Macro *macro = RENDER_NEW(scope->render, Macro);
    if (!macro)
        return;
    *macro = (Macro){node, scope, scope->macros};
    scope->macros = macro;
    scope_bind(scope, node->name, (Value){VALUE_MACRO, .macro = macro});
}
