/* Statements. Each rule starts after its first word, and stops before the last %}. */
#include "core/base/size.h"
#include "core/jinja/syntax/parser.h"

static Node *parse_statement(Parser *parser);

/* Whether the next tag ends a body or goes on to another. */
static bool is_at_boundary(const Parser *parser) {
    Lexeme word = parser->ahead;
    return token_is(parser->token, "{%") && word.kind == TOKEN_NAME &&
           (token_is(word, "elif") || token_is(word, "else") ||
            text_has_prefix(word.text, text_of("end")));
}

static Node *parse_statements(Parser *parser) {
    Node *first = NULL, **end = &first;
    if (!render_enter(parser->render))
        return NULL;
    while (parser->token.kind != TOKEN_END && !is_at_boundary(parser) && render_ok(parser->render))
        end = node_append(end, parse_statement(parser));
    render_leave(parser->render);
    return first;
}

/* From the end of one tag to the first word of the next boundary. */
static Node *parse_body(Parser *parser) {
    parser_accept(parser, ":");
    parser_expect(parser, "%}");
    Node *statements = parse_statements(parser);
    parser_accept(parser, "{%");
    return statements;
}

/* Starts a scope. The caller puts parser->place back afterwards. */
static Node *open_block(Parser *parser) {
    Node *block = parser_node(parser, (Node){NODE_BLOCK});
    parser->place = (Place){&block->mentions, .is_in_macro = parser->place.is_in_macro};
    return block;
}

static Node *parse_block(Parser *parser, bool is_loop_body) {
    Place outer = parser->place;
    Node *block = open_block(parser);
    parser->place.is_loop_body = is_loop_body;
    block->items = parse_body(parser);
    parser->place = outer;
    return block;
}

static void parse_if(Parser *parser, Node *node) {
    bool was_conditional = parser->place.is_conditional;
    parser->place.is_conditional = true;
    for (;; node = node->otherwise) {
        node->test = parse_items(parser, parse_or);
        node->items = parse_body(parser);
        if (!parser_accept(parser, "elif"))
            break;
        node->otherwise = parser_node(parser, (Node){NODE_IF});
    }
    if (parser_accept(parser, "else"))
        node->otherwise = parse_body(parser);
    parser_expect(parser, "endif");
    parser->place.is_conditional = was_conditional;
}

/* A name to assign to, or several in brackets. */
static Node *parse_target(Parser *parser) {
    static const char *const reserved[] = {"true", "True", "false", "False",
                                           "none", "None", "loop"};
    if (parser_accept(parser, "(") && render_enter(parser->render)) {
        Node *inner = parse_items(parser, parse_target);
        parser_expect(parser, ")");
        render_leave(parser->render);
        return inner;
    }
    for (size_t i = 0; i < COUNT_OF(reserved); i++)
        if (token_is(parser->token, reserved[i]))
            render_fail(parser->render, "`%s` cannot be assigned to", reserved[i]);
    return parser_node(parser, (Node){NODE_NAME, .name = parser_expect_name(parser)});
}

static void parse_for(Parser *parser, Node *node) {
    node->target = parse_items(parser, parse_target);
    parser_expect(parser, "in");
    node->subject = parse_items(parser, parse_or);
    if (parser_accept(parser, "if")) {
        Place outer = parser->place;
        open_block(parser); /* what the test mentions is its own affair */
        node->test = parse_expression(parser);
        parser->place = outer;
    }
    if (token_is(parser->token, "recursive"))
        render_refuse(parser->render, "a recursive loop");
    node->body = parse_block(parser, true);
    if (parser_accept(parser, "else"))
        node->otherwise = parse_block(parser, false);
    parser_expect(parser, "endfor");
}

/* What a block writes, through the filters that stand before it. */
static Node *parse_filtered_block(Parser *parser, bool has_filter, const char *end) {
    Place outer = parser->place;
    Node *block = open_block(parser), *node = block;
    for (; has_filter; has_filter = parser_accept(parser, "|"))
        node = parse_filter(parser, node);
    if (block->mentions) /* Jinja would look them up in the block's own scope */
        render_refuse(parser->render, "a variable in the filter of a block");
    block->items = parse_body(parser);
    parser->place = outer;
    parser_expect(parser, end);
    return node;
}

static void mention_target(Parser *parser, const Node *target) {
    if (target->kind == NODE_NAME)
        parser_mention(parser, target->name, true);
    for (const Node *item = target->items; item && render_ok(parser->render); item = item->next)
        mention_target(parser, item);
}

static void parse_set(Parser *parser, Node *node) {
    node->target = parse_items(parser, parse_target);
    if (node->target->kind == NODE_NAME && parser_accept(parser, ".")) {
        parser_mention(parser, node->target->name, false);
        node->target = parser_node(parser, (Node){NODE_ATTRIBUTE, .subject = node->target,
                                                  .name = parser_expect_name(parser)});
    }
    node->subject = parser_accept(parser, "=")
                        ? parse_items(parser, parse_expression)
                        : parse_filtered_block(parser, parser_accept(parser, "|"), "endset");
    mention_target(parser, node->target);
}

static void parse_macro(Parser *parser, Node *node) {
    node->name = parser_expect_name(parser);
    parser_mention(parser, node->name, true);
    Place outer = parser->place;
    node->body = open_block(parser);
    parser->place.is_in_macro = true;
    parser_expect(parser, "(");
    for (Node **end = &node->items; parser_has_item(parser, !node->items, ")");) {
        Node *parameter =
            parser_node(parser, (Node){NODE_KEYWORD, .name = parser_expect_name(parser)});
        parameter->subject = parser_accept(parser, "=") ? parse_expression(parser) : NULL;
        end = node_append(end, parameter);
    }
    node->body->items = parse_body(parser);
    parser->place = outer;
    parser_expect(parser, "endmacro");
}

static void parse_filter_tag(Parser *parser, Node *node) {
    node->subject = parse_filtered_block(parser, true, "endfilter");
}

/* transformers marks the assistant's words with this, for training. It changes no text. */
static void parse_generation(Parser *parser, Node *node) {
    node->subject = parse_filtered_block(parser, false, "endgeneration");
}

static void parse_jump(Parser *parser, Node *node) {
    if (!parser->place.is_loop_body)
        render_fail(parser->render, "`%s` is not directly within a loop",
                    node->kind == NODE_BREAK ? "break" : "continue");
}

static const struct {
    const char *word;
    NodeKind kind;
    void (*parse)(Parser *parser, Node *node);
} TAGS[] = {
    {"if", NODE_IF, parse_if},
    {"for", NODE_FOR, parse_for},
    {"set", NODE_SET, parse_set},
    {"macro", NODE_MACRO, parse_macro},
    {"filter", NODE_OUTPUT, parse_filter_tag},
    {"generation", NODE_OUTPUT, parse_generation},
    {"break", NODE_BREAK, parse_jump},
    {"continue", NODE_CONTINUE, parse_jump},
};

static void parse_tag(Parser *parser, Node *node) {
    for (size_t i = 0; i < COUNT_OF(TAGS); i++) {
        if (parser_accept(parser, TAGS[i].word)) {
            node->kind = TAGS[i].kind;
            TAGS[i].parse(parser, node);
            return;
        }
    }
    if (parser->token.kind == TOKEN_NAME)
        render_refuse(parser->render, "the tag `%.*s`", QUOTED(parser->token.text));
    parser_fail(parser, "the name of a tag");
}

static Node *parse_statement(Parser *parser) {
    Node *node = parser_node(parser, (Node){NODE_OUTPUT});
    if (parser_accept(parser, "{{")) {
        node->subject = parse_items(parser, parse_expression);
        parser_expect(parser, "}}");
    } else if (parser_accept(parser, "{%")) {
        parse_tag(parser, node);
        parser_expect(parser, "%}");
    } else {
        Value text = value_string((String){parser_take(parser).text});
        node->subject = parser_node(parser, (Node){NODE_CONSTANT, node->line, .value = text});
    }
    return node;
}

Node *parse_template(Parser *parser) {
    Node *block = open_block(parser);
    block->items = parse_statements(parser);
    if (parser_accept(parser, "{%"))
        render_fail(parser->render, "`%.*s` belongs to no open tag", QUOTED(parser->token.text));
    return block;
}
