/* Expressions. A node's operands come first, and then its own work, on its own line. */
#include "core/jinja/interpreter.h"

static Items evaluate_all(const Scope *scope, const Node *nodes) {
    Items items = {0};
    for (; nodes; nodes = nodes->next)
        items_add(scope->render, &items, evaluate(scope, nodes));
    return items;
}

static Value evaluate_dict(const Scope *scope, const Node *entries) {
    Value dict = value_dict(scope->render);
    for (; entries; entries = entries->next) {
        Value key = evaluate(scope, entries->operand);
        dict_set(scope->render, dict, key, evaluate(scope, entries->subject));
    }
    return dict;
}

static void add_positional(Render *render, Arguments *arguments, Value value) {
    if (arguments->keywords.kind == VALUE_DICT)
        render_fail(render, "an argument without a name follows one with a name");
    items_add(render, &arguments->positional, value);
}

static void add_keyword(Render *render, Arguments *arguments, Value name, Value value) {
    if (arguments->keywords.kind != VALUE_DICT)
        arguments->keywords = value_dict(render);
    Text text = value_as_string(render, name, "an argument's name").text;
    if (dict_find(render, arguments->keywords, name))
        render_fail(render, "`%.*s` is given twice", QUOTED(text));
    dict_set(render, arguments->keywords, name, value);
}

static void unpack(Render *render, Arguments *arguments, Operator star, Value value) {
    if (star == OP_POWER && !value_expect(render, value, KIND(DICT), "`**`"))
        return;
    Items items = value_iterate(render, value);
    for (size_t i = 0; i < items.count && render_ok(render); i++)
        if (star == OP_POWER)
            add_keyword(render, arguments, items.at[i], value.dict->values.at[i]);
        else
            add_positional(render, arguments, items.at[i]);
}

static Arguments evaluate_arguments(const Scope *scope, const Node *nodes) {
    Render *render = scope->render;
    Arguments arguments = {0};
    for (const Node *node = nodes; node; node = node->next) {
        if (node->kind == NODE_UNPACK)
            unpack(render, &arguments, node->operation, evaluate(scope, node->subject));
        else if (node->kind == NODE_KEYWORD)
            add_keyword(render, &arguments, value_string((String){node->name}),
                        evaluate(scope, node->subject));
        else
            add_positional(render, &arguments, evaluate(scope, node));
    }
    return arguments;
}

static Value evaluate_binary(const Scope *scope, const Node *node, Value left) {
    if (node->operation == OP_AND || node->operation == OP_OR)
        return value_is_true(left) == (node->operation == OP_OR) ? left
                                                                 : evaluate(scope, node->operand);
    return value_operate(scope->render, node->operation, left, evaluate(scope, node->operand));
}

static Value evaluate_comparison(const Scope *scope, const Node *links, Value left) {
    for (; links; links = links->next) {
        Value right = evaluate(scope, links->operand);
        if (!value_is_true(value_operate(scope->render, links->operation, left, right)))
            return value_bool(false);
        left = right;
    }
    return value_bool(true);
}

static Value evaluate_slice(const Scope *scope, const Node *parts, Value subject) {
    Value start = evaluate(scope, parts), stop = evaluate(scope, parts->next);
    return value_slice(scope->render, subject, start, stop, evaluate(scope, parts->next->next));
}

/* A call, a filter or a test. */
static Value evaluate_call(const Scope *scope, const Node *node, Value subject) {
    Render *render = scope->render;
    Arguments arguments = evaluate_arguments(scope, node->items);
    if (node->kind == NODE_FILTER)
        return builtin_filter(render, node->name, subject, &arguments);
    if (node->kind == NODE_TEST)
        return value_bool(builtin_test(render, node->name, subject, &arguments));
    if (!value_expect(render, subject, KIND(MACRO) | KIND(FUNCTION), "a call"))
        return UNDEFINED;
    if (subject.kind == VALUE_MACRO)
        return execute_macro(render, subject.macro, &arguments);
    const Value *self = subject.function.self;
    return builtin_call(render, subject.function.builtin, self ? *self : UNDEFINED, &arguments);
}

/* The kinds of node that start by evaluating their subject. */
static Value apply(const Scope *scope, const Node *node, Value subject) {
    Render *render = scope->render;
    switch (node->kind) {
    case NODE_NOT:
        return value_bool(!value_is_true(subject));
    case NODE_NEGATE:
        return value_negate(render, subject);
    case NODE_BINARY:
        return evaluate_binary(scope, node, subject);
    case NODE_COMPARE:
        return evaluate_comparison(scope, node->items, subject);
    case NODE_ATTRIBUTE:
        return subject.kind == VALUE_LOOP ? loop_attribute(render, subject.loop, node->name)
                                          : member_by_dot(render, subject, node->name);
    case NODE_ITEM:
        return member_by_brackets(render, subject, evaluate(scope, node->operand));
    case NODE_SLICE:
        return evaluate_slice(scope, node->items, subject);
    default:
        return evaluate_call(scope, node, subject);
    }
}

static Value evaluate_node(const Scope *scope, const Node *node) {
    switch (node->kind) {
    case NODE_CONSTANT:
        return node->value;
    case NODE_NAME:
        return scope_look_up(scope, node->name);
    case NODE_LIST:
        return value_items(VALUE_LIST, evaluate_all(scope, node->items));
    case NODE_TUPLE:
        return value_items(VALUE_TUPLE, evaluate_all(scope, node->items));
    case NODE_DICT:
        return evaluate_dict(scope, node->items);
    case NODE_BLOCK:
        return value_string(execute_block(scope, node));
    case NODE_CHOICE:
        if (value_is_true(evaluate(scope, node->test)))
            return evaluate(scope, node->subject);
        return node->otherwise ? evaluate(scope, node->otherwise) : UNDEFINED;
    default:
        return apply(scope, node, evaluate(scope, node->subject));
    }
}

Value evaluate(const Scope *scope, const Node *node) {
    Render *render = scope->render;
    if (!render_enter(render))
        return UNDEFINED;
    unsigned outer_line = render->line;
    render->line = node->line;
    Value value = evaluate_node(scope, node);
    render->line = outer_line;
    render_leave(render);
    return render_ok(render) ? value : UNDEFINED;
}
