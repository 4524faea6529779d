/* What may follow `is`. */
#include "core/jinja/builtins/builtin.h"

/* Whatever has a length and takes a subscript, as a dict and an undefined value do too. */
#define KINDS_SEQUENCE (KINDS_TEXT | KINDS_ARRAY | KIND(RANGE) | KIND(DICT) | KIND(UNDEFINED))

static Value is_kind(const Invocation *call) {
    return value_bool(value_is(call->self, call->variant));
}

static Value is_truth(const Invocation *call) {
    return value_bool(call->self.kind == VALUE_BOOL && call->self.integer == call->variant);
}

static Value compares(const Invocation *call) {
    return value_operate(call->render, call->variant, call->self, call->at[0]);
}

static Value has_remainder(const Invocation *call) {
    Render *render = call->render;
    Value divisor = call->at[0].kind == VALUE_OMITTED ? value_integer(2) : call->at[0];
    Value remainder = value_operate(render, OP_MODULO, call->self, divisor);
    return value_bool(value_equals(render, remainder, value_integer(call->variant)));
}

/* Which other objects are the same one is the business of Python's implementation. */
static Value is_same(const Invocation *call) {
    if (call->self.kind != call->at[0].kind)
        return value_bool(false);
    if (!value_is(call->self, KIND(NONE) | KIND(BOOL)))
        render_refuse(call->render, "%s with %s", call->name, value_kind_name(call->self));
    return value_bool(value_equals(call->render, call->self, call->at[0]));
}

#define COMPARISON(name, operation) \
    { name, compares, {"other"}, 1, operation }

const Builtin JINJA_TESTS[] = {
    {"defined", is_kind, .variant = ~KIND(UNDEFINED)},
    {"undefined", is_kind, .variant = KIND(UNDEFINED)},
    {"none", is_kind, .variant = KIND(NONE)},
    {"string", is_kind, .variant = KINDS_TEXT},
    {"mapping", is_kind, .variant = KIND(DICT)},
    {"sequence", is_kind, .variant = KINDS_SEQUENCE},
    {"iterable", is_kind, .variant = KINDS_SEQUENCE | KIND(VIEW) | KIND(GENERATOR) | KIND(LOOP)},
    {"boolean", is_kind, .variant = KIND(BOOL)},
    {"integer", is_kind, .variant = KIND(INTEGER)},
    {"float", is_kind, .variant = KIND(FLOAT)},
    {"number", is_kind, .variant = KINDS_NUMBER},
    {"callable", is_kind, .variant = KIND(FUNCTION) | KIND(MACRO) | KIND(LOOP) | KIND(UNDEFINED)},
    {"true", is_truth, .variant = true},
    {"false", is_truth, .variant = false},
    {"even", has_remainder, .variant = 0},
    {"odd", has_remainder, .variant = 1},
    {"divisibleby", has_remainder, {"num"}, 1, 0},
    {"sameas", is_same, {"other"}, 1},
    {"in", compares, {"seq"}, 1, OP_IN},
    COMPARISON("equalto", OP_EQUAL),
    COMPARISON("eq", OP_EQUAL),
    COMPARISON("==", OP_EQUAL),
    COMPARISON("ne", OP_NOT_EQUAL),
    COMPARISON("!=", OP_NOT_EQUAL),
    COMPARISON("lessthan", OP_LESS),
    COMPARISON("lt", OP_LESS),
    COMPARISON("<", OP_LESS),
    COMPARISON("le", OP_LESS_EQUAL),
    COMPARISON("<=", OP_LESS_EQUAL),
    COMPARISON("greaterthan", OP_GREATER),
    COMPARISON("gt", OP_GREATER),
    COMPARISON(">", OP_GREATER),
    COMPARISON("ge", OP_GREATER_EQUAL),
    COMPARISON(">=", OP_GREATER_EQUAL),
    {0},
};
