#include "core/jinja/syntax/parser.h"

#include "core/base/size.h"
#include "core/jinja/jinja.h"

#define MAX_SOURCE (512 * KIB) /* over ten times the longest in use */

Lexeme parser_take(Parser *parser) {
    Lexeme taken = parser->token;
    parser->token = parser->ahead;
    parser->ahead = lexer_next(&parser->lexer);
    parser->render->line = parser->token.line;
    return taken;
}

bool token_is(Lexeme token, const char *spelling) {
    return (token.kind == TOKEN_SIGN || token.kind == TOKEN_NAME) &&
           text_equals(token.text, text_of(spelling));
}

bool parser_accept(Parser *parser, const char *spelling) {
    if (!token_is(parser->token, spelling))
        return false;
    parser_take(parser);
    return true;
}

void parser_fail(Parser *parser, const char *what) {
    if (parser->token.kind == TOKEN_END)
        render_fail(parser->render, "expected %s, but the template ends", what);
    else
        render_fail(parser->render, "expected %s, but found `%.*s`", what,
                    QUOTED(parser->token.text));
}

void parser_expect(Parser *parser, const char *spelling) {
    if (parser_accept(parser, spelling))
        return;
    const char *quoted = arena_printf(&parser->render->arena, "`%s`", spelling);
    if (quoted)
        parser_fail(parser, quoted);
}

Text parser_expect_name(Parser *parser) {
    if (parser->token.kind != TOKEN_NAME)
        parser_fail(parser, "a name");
    return parser_take(parser).text;
}

Node *parser_node(Parser *parser, Node node) {
    Node *copy = ARENA_NEW(parser->lexer.arena, Node, 1);
    if (!copy)
        return &parser->dummy;
    *copy = node;
    copy->line = node.line ? node.line : parser->token.line;
    return copy;
}

bool parser_has_item(Parser *parser, bool is_first, const char *closing) {
    if ((is_first || parser_accept(parser, ",")) && !token_is(parser->token, closing))
        return render_ok(parser->render);
    parser_expect(parser, closing);
    return false;
}

void parser_mention(Parser *parser, Text name, bool is_assigned) {
    Mention *mention = ARENA_NEW(parser->lexer.arena, Mention, 1);
    if (!mention)
        return;
    *mention = (Mention){name, is_assigned && !parser->place.is_conditional};
    *parser->place.last_mention = mention;
    parser->place.last_mention = &mention->next;
}

const JinjaTemplate *jinja_parse(Run *run, Arena *arena, Text source) {
    if (source.size > MAX_SOURCE)
        run_invalid(run, TEMPLATE_ERROR, NULL, "it is longer than %zu KiB.", MAX_SOURCE / KIB);
    else if (!utf8_is_valid(source))
        run_invalid(run, TEMPLATE_ERROR, NULL, "it is not UTF-8. Save it in that encoding.");
    Render render = render_start(run);
    Parser parser = {&render, lexer_start(&render, arena, source)};
    parser_take(&parser); /* the first token comes through `ahead` */
    parser_take(&parser);
    const Node *template = parse_template(&parser);
    render_finish(&render);
    return run_ok(run) ? template : NULL;
}
