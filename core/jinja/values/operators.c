/* Arithmetic, and what Python makes the same signs mean for strings and lists. */
#include <math.h>

#include "core/jinja/values/value.h"

const char *const OPERATOR_SYMBOLS[] = {
    [OP_ADD] = "+",         [OP_SUBTRACT] = "-",       [OP_MULTIPLY] = "*",
    [OP_DIVIDE] = "/",      [OP_FLOOR_DIVIDE] = "//",  [OP_MODULO] = "%",
    [OP_POWER] = "**",      [OP_CONCAT] = "~",         [OP_EQUAL] = "==",
    [OP_NOT_EQUAL] = "!=",  [OP_LESS] = "<",           [OP_LESS_EQUAL] = "<=",
    [OP_GREATER] = ">",     [OP_GREATER_EQUAL] = ">=", [OP_IN] = "in",
    [OP_NOT_IN] = "not in", [OP_AND] = "and",          [OP_OR] = "or",
};

/* These two return false where the result is not an integer of 64 bits. */
static bool raise_to(int64_t base, int64_t exponent, int64_t *result) {
    if (base < 0 || exponent < 0 || exponent > 64)
        return false;
    for (*result = 1; exponent > 0; exponent--)
        if (__builtin_mul_overflow(*result, base, result))
            return false;
    return true;
}

static bool on_integers(Operator operation, int64_t a, int64_t b, int64_t *result) {
    switch (operation) {
    case OP_ADD:
        return !__builtin_add_overflow(a, b, result);
    case OP_SUBTRACT:
        return !__builtin_sub_overflow(a, b, result);
    case OP_MULTIPLY:
        return !__builtin_mul_overflow(a, b, result);
    case OP_POWER:
        return raise_to(a, b, result);
    default:
        if (b == 0 || a == INT64_MIN)
            return false;
        bool rounds_up = a % b != 0 && (a < 0) != (b < 0); /* in C; Python rounds down */
        *result = operation == OP_MODULO ? a % b + (rounds_up ? b : 0) : a / b - rounds_up;
        return true;
    }
}

static double float_of(Render *render, Value value) {
    if (value.kind == VALUE_FLOAT)
        return value.number;
    if (fabs((double)value.integer) >= 0x1p53)
        render_refuse(render, "making a float of so large an integer");
    return (double)value.integer;
}

static Value on_numbers(Render *render, Operator operation, Value left, Value right) {
    bool divides = operation == OP_DIVIDE || operation == OP_FLOOR_DIVIDE || operation == OP_MODULO;
    if (divides && !value_is_true(right))
        render_fail(render, "division by zero");
    if (value_is(left, KINDS_INTEGER) && value_is(right, KINDS_INTEGER) && operation != OP_DIVIDE) {
        int64_t result = 0;
        if (!on_integers(operation, left.integer, right.integer, &result))
            render_refuse(render, "%lld %s %lld", (long long)left.integer,
                          OPERATOR_SYMBOLS[operation], (long long)right.integer);
        return value_integer(result);
    }
    double a = float_of(render, left), b = float_of(render, right);
    switch (operation) {
    case OP_ADD:
        return value_float(render, a + b);
    case OP_SUBTRACT:
        return value_float(render, a - b);
    case OP_MULTIPLY:
        return value_float(render, a * b);
    case OP_DIVIDE:
        return value_float(render, a / b);
    default:
        render_refuse(render, "`%s` with a float", OPERATOR_SYMBOLS[operation]);
        return UNDEFINED;
    }
}

static Value add_strings(Render *render, Value left, Value right) {
    if (left.kind == right.kind)
        return (Value){left.kind, .string = string_concat(render, left.string, right.string)};
    Value *unsafe = left.kind == VALUE_STRING ? &left : &right;
    unsafe->string = string_escape(render, unsafe->string);
    return (Value){VALUE_MARKUP, .string = string_concat(render, left.string, right.string)};
}

static void add_all(Render *render, Items *items, Items more) {
    for (size_t i = 0; i < more.count && render_ok(render); i++)
        items_add(render, items, more.at[i]);
}

static Value repeat(Render *render, Value value, int64_t n_times) {
    Draft text = {render};
    Items items = {0};
    for (; n_times > 0 && render_spend(render, 1); n_times--)
        if (value_is(value, KINDS_TEXT))
            draft_put(&text, value.string);
        else
            add_all(render, &items, value.items);
    return value_is(value, KINDS_TEXT) ? (Value){value.kind, .string = draft_string(&text)}
                                       : value_items(value.kind, items);
}

static Value calculate(Render *render, Operator operation, Value left, Value right) {
    const unsigned sequences = KINDS_TEXT | KINDS_ARRAY;
    if (value_is(left, KINDS_NUMBER) && value_is(right, KINDS_NUMBER))
        return on_numbers(render, operation, left, right);
    if (operation == OP_ADD && value_is(left, KINDS_TEXT) && value_is(right, KINDS_TEXT))
        return add_strings(render, left, right);
    if (operation == OP_ADD && value_is(left, KINDS_ARRAY) && left.kind == right.kind) {
        Items both = {0};
        add_all(render, &both, left.items);
        add_all(render, &both, right.items);
        return value_items(left.kind, both);
    }
    if (operation == OP_MULTIPLY && value_is(left, sequences) && value_is(right, KINDS_INTEGER))
        return repeat(render, left, right.integer);
    if (operation == OP_MULTIPLY && value_is(left, KINDS_INTEGER) && value_is(right, sequences))
        return repeat(render, right, left.integer);
    if (operation == OP_MODULO && left.kind == VALUE_STRING)
        return value_string(string_interpolate(
            render, left.string, right.kind == VALUE_TUPLE ? right.items : (Items){&right, 1}));
    if (value_expect(render, left, ~KIND(UNDEFINED), "arithmetic") &&
        value_expect(render, right, ~KIND(UNDEFINED), "arithmetic"))
        render_fail(render, "`%s` cannot take %s and %s", OPERATOR_SYMBOLS[operation],
                    value_kind_name(left), value_kind_name(right));
    return UNDEFINED;
}

Value value_operate(Render *render, Operator operation, Value left, Value right) {
    switch (operation) {
    case OP_CONCAT:
        return value_string(
            string_concat(render, value_to_string(render, left), value_to_string(render, right)));
    case OP_EQUAL:
        return value_bool(value_equals(render, left, right));
    case OP_NOT_EQUAL:
        return value_bool(!value_equals(render, left, right));
    case OP_LESS:
        return value_bool(value_order(render, left, right) < 0);
    case OP_LESS_EQUAL:
        return value_bool(value_order(render, left, right) <= 0);
    case OP_GREATER:
        return value_bool(value_order(render, left, right) > 0);
    case OP_GREATER_EQUAL:
        return value_bool(value_order(render, left, right) >= 0);
    case OP_IN:
        return value_bool(value_contains(render, right, left));
    case OP_NOT_IN:
        return value_bool(!value_contains(render, right, left));
    default:
        return calculate(render, operation, left, right);
    }
}

Value value_negate(Render *render, Value value) {
    return value.kind == VALUE_FLOAT ? value_float(render, -value.number)
                                     : calculate(render, OP_SUBTRACT, value_integer(0), value);
}
