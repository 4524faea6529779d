#include "core/jinja/syntax/lexer.h"

#include <ctype.h>

/* Jinja ends every line with \n, and drops the last line's. */
Lexer lexer_start(Render *render, Arena *arena, Text source) {
    char *copy = ARENA_NEW(arena, char, source.size + 1);
    size_t size = 0;
    for (size_t at = 0; copy && at < source.size; at++)
        if (source.data[at] != '\n' || at == 0 || source.data[at - 1] != '\r')
            copy[size++] = source.data[at] == '\r' ? '\n' : source.data[at];
    if (size > 0 && copy[size - 1] == '\n')
        copy[--size] = '\0';
    return (Lexer){render, arena, {copy ? copy : "", size}, .line = 1};
}

/* Makes messages name the line that the lexer has reached. */
static unsigned count_lines(Lexer *lexer) {
    for (; lexer->n_counted < lexer->at; lexer->n_counted++)
        lexer->line += lexer->source.data[lexer->n_counted] == '\n';
    return lexer->render->line = lexer->line;
}

static bool is_at(const Lexer *lexer, size_t at, const char *spelling) {
    return text_starts_with(lexer->source.data + at, spelling);
}

static size_t skip_spaces(const Lexer *lexer, size_t at) {
    for (size_t next = at; char_is_python_space(utf8_next(lexer->source.data, &next));)
        at = next;
    return at;
}

/* Where the next {{, {% or {# is, or the end. */
static size_t find_tag(const Lexer *lexer, size_t at) {
    while (at < lexer->source.size &&
           !(is_at(lexer, at, "{{") || is_at(lexer, at, "{%") || is_at(lexer, at, "{#")))
        at++;
    return at;
}

/* Past the opening of the tag at `at`, and its - or +. */
static size_t skip_opening(const Lexer *lexer, size_t at) {
    return at + 2 + (is_at(lexer, at + 2, "-") || is_at(lexer, at + 2, "+"));
}

/*
 * Past `closing`, if that is at `at`, and the white space that it takes; otherwise 0. After a minus
 * that is all of it. A statement or a comment takes one line end, unless it has a plus.
 */
static size_t skip_closing(const Lexer *lexer, size_t at, const char *closing) {
    bool is_output = closing[0] == '}';
    if (is_at(lexer, at, "-") && is_at(lexer, at + 1, closing))
        return skip_spaces(lexer, at + 3);
    if (is_at(lexer, at, "+") && is_at(lexer, at + 1, closing) && !is_output)
        return at + 3;
    return is_at(lexer, at, closing) ? at + 2 + (!is_output && is_at(lexer, at + 2, "\n")) : 0;
}

/* Past the tag at `at` if it is {% word %}; otherwise 0. */
static size_t skip_bare_tag(const Lexer *lexer, size_t at, const char *word) {
    if (!is_at(lexer, at, "{%"))
        return 0;
    at = skip_spaces(lexer, skip_opening(lexer, at));
    return is_at(lexer, at, word) ? skip_closing(lexer, skip_spaces(lexer, at + strlen(word)), "%}")
                                  : 0;
}

/* The text from here to the tag at `end`, less the white space that the tag takes. */
static Text text_before(Lexer *lexer, size_t end) {
    Text source = lexer->source, text = text_slice(source, lexer->at, end);
    if (end == source.size || is_at(lexer, end + 2, "+"))
        return text;
    if (is_at(lexer, end + 2, "-"))
        return string_strip(lexer->render, (String){text}, STRIP_RIGHT, NULL).text;
    size_t start = end; /* of the tag's line: a statement or a comment takes its indent */
    while (start > lexer->at && source.data[start - 1] != '\n')
        start--;
    bool is_indent =
        (start == 0 || source.data[start - 1] == '\n') && skip_spaces(lexer, start) == end;
    return is_indent && !is_at(lexer, end, "{{") ? text_slice(source, lexer->at, start) : text;
}

static void skip_comment(Lexer *lexer) {
    for (size_t at = skip_opening(lexer, lexer->at); at < lexer->source.size; at++) {
        size_t end = skip_closing(lexer, at, "#}");
        if (end) {
            lexer->at = end;
            return;
        }
    }
    render_fail(lexer->render, "the comment has no end");
}

/* `start` is past {% raw %}. */
static Text read_raw(Lexer *lexer, size_t start) {
    /* This one statement leaves the line end after it. */
    lexer->at = start - (is_at(lexer, start - 3, "%}\n") && !is_at(lexer, start - 4, "-"));
    for (size_t at = lexer->at; at < lexer->source.size; at++) {
        size_t end = skip_bare_tag(lexer, at, "endraw");
        if (end) {
            Text text = text_before(lexer, at);
            lexer->at = end;
            return text;
        }
    }
    render_fail(lexer->render, "`raw` has no `endraw`");
    return text_of("");
}

/* Text, which may be empty, or the opening of a tag. */
static Lexeme next_outside(Lexer *lexer) {
    Lexeme token = {TOKEN_TEXT, count_lines(lexer), text_of("")};
    size_t at = lexer->at, tag = find_tag(lexer, at), raw = skip_bare_tag(lexer, at, "raw");
    if (tag > at) {
        token.text = text_before(lexer, tag);
        lexer->at = tag;
    } else if (at == lexer->source.size) {
        token.kind = TOKEN_END;
    } else if (raw) {
        token.text = read_raw(lexer, raw);
    } else if (is_at(lexer, at, "{#")) {
        skip_comment(lexer);
    } else {
        token = (Lexeme){TOKEN_SIGN, token.line, text_slice(lexer->source, at, at + 2)};
        lexer->at = skip_opening(lexer, at);
        lexer->is_in_tag = true;
    }
    return token;
}

static void read_sign(Lexer *lexer) {
    static const char *const pairs[] = {"//", "**", "==", "!=", "<=", ">=", NULL};
    const char *here = lexer->source.data + lexer->at;
    for (const char *const *pair = pairs; *pair; pair++) {
        if (text_starts_with(here, *pair)) {
            lexer->at += 2;
            return;
        }
    }
    if (!*here || !strchr("+-*/%~<>=.:|,()[]{}", *here))
        render_fail(lexer->render, "`%.*s` is not expected here", (int)utf8_size(*here), here);
    lexer->n_open += *here == '(' || *here == '[' || *here == '{';
    lexer->n_open -= lexer->n_open > 0 && (*here == ')' || *here == ']' || *here == '}');
    lexer->at++;
}

static Lexeme next_inside(Lexer *lexer) {
    size_t start = lexer->at = skip_spaces(lexer, lexer->at);
    Lexeme token = {TOKEN_SIGN, count_lines(lexer)};
    for (size_t i = 0; i < 2 && lexer->n_open == 0; i++) {
        token.text = text_of(i ? "%}" : "}}");
        size_t end = skip_closing(lexer, start, token.text.data);
        if (end) {
            lexer->at = end;
            lexer->is_in_tag = false;
            return token;
        }
    }
    const unsigned char *source = (const unsigned char *)lexer->source.data;
    if (start == lexer->source.size) {
        token.kind = TOKEN_END;
    } else if (isdigit(source[start]) || source[start] == '"' || source[start] == '\'') {
        token.kind = TOKEN_CONSTANT;
        token.value = isdigit(source[start]) ? lexer_read_number(lexer) : lexer_read_string(lexer);
    } else if (isalpha(source[start]) || source[start] == '_') {
        token.kind = TOKEN_NAME;
        while (isalnum(source[lexer->at]) || source[lexer->at] == '_')
            lexer->at++;
    } else {
        read_sign(lexer);
    }
    token.text = text_slice(lexer->source, start, lexer->at);
    return token;
}

Lexeme lexer_next(Lexer *lexer) {
    while (render_spend(lexer->render, 1)) {
        Lexeme token = lexer->is_in_tag ? next_inside(lexer) : next_outside(lexer);
        if (render_ok(lexer->render) && (token.kind != TOKEN_TEXT || token.text.size > 0))
            return token;
    }
    return (Lexeme){TOKEN_END, lexer->line, text_of("")};
}
