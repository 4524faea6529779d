/* Statements, which write to a draft. */
#include "core/jinja/interpreter.h"
#include "core/jinja/jinja.h"

/* The statements that an `if` chooses. A long run of `elif` does not count as nesting. */
static const Node *choose_branch(const Scope *scope, const Node *node) {
    while (!value_is_true(evaluate(scope, node->test))) {
        node = node->otherwise;
        if (!node || node->kind != NODE_IF || node->next)
            return node;
    }
    return node->items;
}

static Flow execute_one(Scope *scope, const Node *node, Draft *out) {
    Render *render = scope->render;
    switch (node->kind) {
    case NODE_IF:
        return execute(scope, choose_branch(scope, node), out);
    case NODE_BREAK:
        return FLOW_BREAK;
    case NODE_CONTINUE:
        return FLOW_CONTINUE;
    case NODE_FOR:
        execute_for(scope, node, out);
        break;
    case NODE_SET:
        scope_assign(scope, node->target, evaluate(scope, node->subject));
        break;
    case NODE_MACRO:
        scope_define_macro(scope, node);
        break;
    default: {
        String text = value_to_string(render, evaluate(scope, node->subject));
        if (render_check_output(render, out->size + text.text.size))
            draft_put(out, text);
    }
    }
    return FLOW_ON;
}

Flow execute(Scope *scope, const Node *statements, Draft *out) {
    Render *render = scope->render;
    Flow flow = FLOW_ON;
    for (const Node *node = statements; node && flow == FLOW_ON; node = node->next) {
        render->line = node->line;
        if (!render_enter(render))
            break;
        flow = execute_one(scope, node, out);
        render_leave(render);
    }
    return flow;
}

/* Runs the block in the scope that was opened for it, and closes that. */
static String finish_block(Scope *scope, const Node *block) {
    Draft out = {scope->render};
    execute(scope, block->items, &out);
    scope_close(scope);
    return draft_string(&out);
}

String execute_block(const Scope *outer, const Node *block) {
    Scope scope = scope_open(outer, block);
    return finish_block(&scope, block);
}

static const Value *find_argument(Render *render, const Arguments *arguments, size_t index,
                                  Text name) {
    return index < arguments->positional.count
               ? &arguments->positional.at[index]
               : dict_find(render, arguments->keywords, value_string((String){name}));
}

/* Defaults come second, since one may use any parameter. */
static void bind_parameters(Scope *scope, const Node *macro, const Arguments *arguments) {
    Render *render = scope->render;
    size_t i = 0, n_used = 0;
    for (const Node *at = macro->items; at && render_ok(render); at = at->next) {
        const Value *given = find_argument(render, arguments, i++, at->name);
        scope_bind(scope, at->name, given ? *given : value_undefined(at->name));
        n_used += given != NULL;
    }
    if (n_used < arguments_count(arguments))
        render_fail(render, "`%.*s` does not take these arguments", QUOTED(macro->name));
    i = 0;
    for (const Node *at = macro->items; at && render_ok(render); at = at->next)
        if (!find_argument(render, arguments, i++, at->name) && at->subject)
            scope_bind(scope, at->name, evaluate(scope, at->subject));
}

Value execute_macro(Render *render, const Macro *macro, const Arguments *arguments) {
    if (!macro->scope) {
        render_refuse(render, "calling a macro after the block that defined it");
        return UNDEFINED;
    }
    Scope scope = scope_open(macro->scope, macro->node->body);
    bind_parameters(&scope, macro->node, arguments);
    return value_string(finish_block(&scope, macro->node->body));
}

String jinja_render(Render *render, const JinjaTemplate *template, Value variables) {
    return execute_block(&(Scope){render, .variables = variables}, template);
}
