/*
 * Expressions, from the tightest binding to the loosest: primaries; subscripts and calls; a sign;
 * filters and tests; ** then * then ~ then +; comparisons; not, and, or; and last, `if`.
 */
#include "core/jinja/syntax/parser.h"

static Node *constant(Parser *parser, Value value) {
    return parser_node(parser, (Node){NODE_CONSTANT, .value = value});
}

static bool is_string(Lexeme token) {
    return token.kind == TOKEN_CONSTANT && token.value.kind == VALUE_STRING;
}

/* Strings side by side are one. */
static Node *parse_strings(Parser *parser) {
    Draft joined = {parser->render};
    while (is_string(parser->token))
        draft_put(&joined, parser_take(parser).value.string);
    const char *data = arena_copy(parser->lexer.arena, joined.data, joined.size);
    return constant(parser, value_string((String){{data, joined.size}}));
}

static Node *parse_name(Parser *parser) {
    Lexeme token = parser->token;
    /* Jinja gives these meanings of their own. */
    if (token_is(token, "self") ||
        (parser->place.is_in_macro &&
         (token_is(token, "varargs") || token_is(token, "kwargs") || token_is(token, "caller"))))
        render_refuse(parser->render, "`%.*s`", QUOTED(token.text));
    parser_take(parser);
    if (token_is(token, "true") || token_is(token, "True"))
        return constant(parser, value_bool(true));
    if (token_is(token, "false") || token_is(token, "False"))
        return constant(parser, value_bool(false));
    if (token_is(token, "none") || token_is(token, "None"))
        return constant(parser, NONE);
    parser_mention(parser, token.text, false);
    return parser_node(parser, (Node){NODE_NAME, token.line, .name = token.text});
}

static Node *parse_entry(Parser *parser) {
    Node *key = parse_expression(parser);
    parser_expect(parser, ":");
    return parser_node(parser,
                       (Node){NODE_ENTRY, .operand = key, .subject = parse_expression(parser)});
}

static Node *parse_argument(Parser *parser) {
    Operator star = token_is(parser->token, "*") ? OP_MULTIPLY : OP_POWER;
    if (parser_accept(parser, OPERATOR_SYMBOLS[star]))
        return parser_node(
            parser, (Node){NODE_UNPACK, .operation = star, .subject = parse_expression(parser)});
    if (parser->token.kind != TOKEN_NAME || !token_is(parser->ahead, "="))
        return parse_expression(parser);
    Text name = parser_take(parser).text;
    parser_take(parser);
    return parser_node(parser,
                       (Node){NODE_KEYWORD, .name = name, .subject = parse_expression(parser)});
}

/* Gives `node` the items up to `closing`. */
static Node *parse_bracketed(Parser *parser, Node node, Node *(*parse_item)(Parser *parser),
                             const char *closing) {
    node.line = parser->token.line;
    for (Node **end = &node.items; parser_has_item(parser, !node.items, closing);)
        end = node_append(end, parse_item(parser));
    return parser_node(parser, node);
}

static Node *parse_primary(Parser *parser) {
    if (parser->token.kind == TOKEN_NAME)
        return parse_name(parser);
    if (is_string(parser->token))
        return parse_strings(parser);
    if (parser->token.kind == TOKEN_CONSTANT)
        return constant(parser, parser_take(parser).value);
    if (parser_accept(parser, "["))
        return parse_bracketed(parser, (Node){NODE_LIST}, parse_expression, "]");
    if (parser_accept(parser, "{"))
        return parse_bracketed(parser, (Node){NODE_DICT}, parse_entry, "}");
    if (!parser_accept(parser, "(")) {
        parser_fail(parser, "an expression");
        return &parser->dummy;
    }
    Node *inner = token_is(parser->token, ")") ? parser_node(parser, (Node){NODE_TUPLE})
                                               : parse_items(parser, parse_expression);
    parser_expect(parser, ")");
    return inner;
}

static Node *parse_slice_part(Parser *parser) {
    bool is_omitted = token_is(parser->token, ":") || token_is(parser->token, "]");
    return is_omitted ? constant(parser, NONE) : parse_expression(parser);
}

/* After the opening bracket. */
static Node *parse_subscript(Parser *parser, Node *subject) {
    Node node = {NODE_ITEM, parser->token.line, .subject = subject};
    Node *first = token_is(parser->token, ":") ? constant(parser, NONE) : parse_expression(parser);
    if (parser_accept(parser, ":")) {
        node.kind = NODE_SLICE;
        Node **end = node_append(node_append(&node.items, first), parse_slice_part(parser));
        node_append(end,
                    parser_accept(parser, ":") ? parse_slice_part(parser) : constant(parser, NONE));
    } else {
        node.operand = first;
    }
    parser_expect(parser, "]");
    return parser_node(parser, node);
}

/* After the dot, which may also take an index. */
static Node *parse_attribute(Parser *parser, Node *subject) {
    Node node = {NODE_ATTRIBUTE, parser->token.line, .subject = subject};
    if (parser->token.kind == TOKEN_CONSTANT && parser->token.value.kind == VALUE_INTEGER) {
        node.kind = NODE_ITEM;
        node.operand = parse_primary(parser);
    } else {
        node.name = parser_expect_name(parser);
    }
    return parser_node(parser, node);
}

static Node *parse_postfix(Parser *parser, Node *node) {
    for (;;) {
        if (parser_accept(parser, "."))
            node = parse_attribute(parser, node);
        else if (parser_accept(parser, "["))
            node = parse_subscript(parser, node);
        else if (parser_accept(parser, "("))
            node = parse_bracketed(parser, (Node){NODE_CALL, .subject = node}, parse_argument, ")");
        else
            return node;
    }
}

static Node *parse_signed(Parser *parser) {
    if (!render_enter(parser->render))
        return &parser->dummy;
    Node *node = parser_accept(parser, "-")
                     ? parser_node(parser, (Node){NODE_NEGATE, .subject = parse_signed(parser)})
                     : parse_primary(parser);
    render_leave(parser->render);
    return parse_postfix(parser, node);
}

Node *parse_filter(Parser *parser, Node *subject) {
    Node node = {NODE_FILTER, parser->token.line, .subject = subject};
    node.name = parser_expect_name(parser);
    return parser_accept(parser, "(") ? parse_bracketed(parser, node, parse_argument, ")")
                                      : parser_node(parser, node);
}

/* A test may have one argument without brackets, as in `x is divisibleby 3`. */
static bool starts_argument(Lexeme token) {
    if (token.kind == TOKEN_NAME)
        return !token_is(token, "else") && !token_is(token, "or") && !token_is(token, "and");
    return token.kind == TOKEN_CONSTANT || token_is(token, "[") || token_is(token, "{");
}

/* After `is`. */
static Node *parse_test(Parser *parser, Node *subject) {
    bool is_negated = parser_accept(parser, "not"), has_brackets = token_is(parser->ahead, "(");
    Node *test = parse_filter(parser, subject);
    test->kind = NODE_TEST;
    if (!has_brackets && starts_argument(parser->token))
        test->items = parse_postfix(parser, parse_primary(parser));
    return is_negated ? parser_node(parser, (Node){NODE_NOT, .subject = test}) : test;
}

static Node *parse_filtered(Parser *parser) {
    for (Node *node = parse_signed(parser);;) {
        if (parser_accept(parser, "|"))
            node = parse_filter(parser, node);
        else if (parser_accept(parser, "is"))
            node = parse_test(parser, node);
        else
            return node;
    }
}

/* Takes one of the operators from `first` to `last`, if that is next. */
static bool accept_operator(Parser *parser, Operator first, Operator last, Operator *operation) {
    for (*operation = first; *operation <= last; ++*operation) {
        if (*operation == OP_NOT_IN && token_is(parser->ahead, "in") &&
            parser_accept(parser, "not"))
            return parser_accept(parser, "in");
        if (parser_accept(parser, OPERATOR_SYMBOLS[*operation]))
            return true;
    }
    return false;
}

/* Operands joined by those operators, from the left. */
static Node *parse_binary(Parser *parser, Operator first, Operator last,
                          Node *(*parse_operand)(Parser *parser)) {
    Node *left = parse_operand(parser);
    for (Operator operation; accept_operator(parser, first, last, &operation);) {
        left = parser_node(parser, (Node){NODE_BINARY, .operation = operation, .subject = left});
        left->operand = parse_operand(parser);
    }
    return left;
}

static Node *parse_power(Parser *parser) {
    return parse_binary(parser, OP_POWER, OP_POWER, parse_filtered);
}

static Node *parse_product(Parser *parser) {
    return parse_binary(parser, OP_MULTIPLY, OP_MODULO, parse_power);
}

static Node *parse_concatenation(Parser *parser) {
    return parse_binary(parser, OP_CONCAT, OP_CONCAT, parse_product);
}

static Node *parse_sum(Parser *parser) {
    return parse_binary(parser, OP_ADD, OP_SUBTRACT, parse_concatenation);
}

static Node *parse_comparison(Parser *parser) {
    Node node = {NODE_COMPARE, .subject = parse_sum(parser)}, **end = &node.items;
    for (Operator operation; accept_operator(parser, OP_EQUAL, OP_NOT_IN, &operation);) {
        Node *link = parser_node(parser, (Node){NODE_LINK, .operation = operation});
        link->operand = parse_sum(parser);
        end = node_append(end, link);
    }
    return node.items ? parser_node(parser, node) : node.subject;
}

static Node *parse_not(Parser *parser) {
    if (!render_enter(parser->render))
        return &parser->dummy;
    Node *node = parser_accept(parser, "not")
                     ? parser_node(parser, (Node){NODE_NOT, .subject = parse_not(parser)})
                     : parse_comparison(parser);
    render_leave(parser->render);
    return node;
}

static Node *parse_and(Parser *parser) {
    return parse_binary(parser, OP_AND, OP_AND, parse_not);
}

Node *parse_or(Parser *parser) {
    return parse_binary(parser, OP_OR, OP_OR, parse_and);
}

Node *parse_expression(Parser *parser) {
    if (!render_enter(parser->render))
        return &parser->dummy;
    Node *node = parse_or(parser);
    while (parser_accept(parser, "if")) {
        node = parser_node(parser, (Node){NODE_CHOICE, .subject = node});
        node->test = parse_or(parser);
        node->otherwise = parser_accept(parser, "else") ? parse_expression(parser) : NULL;
    }
    render_leave(parser->render);
    return node;
}

static bool ends_items(Lexeme token) {
    return token_is(token, "}}") || token_is(token, "%}") || token_is(token, ")");
}

Node *parse_items(Parser *parser, Node *(*parse_item)(Parser *parser)) {
    Node *first = parse_item(parser);
    if (!token_is(parser->token, ","))
        return first;
    for (Node **end = &first->next; parser_accept(parser, ",") && !ends_items(parser->token);)
        end = node_append(end, parse_item(parser));
    return parser_node(parser, (Node){NODE_TUPLE, .items = first});
}
