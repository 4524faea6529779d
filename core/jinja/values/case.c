/*
 * Changes of case. Python follows Unicode's full mappings, in which one character may become
 * several, and utf8proc has only the simple ones. Its case folding is full, and makes up for that.
 */
#include <ctype.h>
#include <utf8proc.h>

#include "core/base/size.h"
#include "core/jinja/values/string.h"

enum { CAPITAL_SIGMA = 0x3A3, DOTTED_CAPITAL_I = 0x130, DOT_ABOVE = 0x307 };

typedef struct {
    int32_t characters[4];
    size_t count;
} Expansion;

/* As "ss" for ß. A count of 1 means that the simple mapping is right. */
static Expansion expand(int32_t c) {
    Expansion folded = {{c}, 1};
    if (utf8proc_category(c) != UTF8PROC_CATEGORY_LU)
        folded.count = (size_t)utf8proc_decompose_char(
            c, folded.characters, COUNT_OF(folded.characters), UTF8PROC_CASEFOLD, NULL);
    return folded;
}

static void put_upper(Draft *out, int32_t c, Origin origin) {
    Expansion expansion = expand(c);
    for (size_t i = 0; i < expansion.count; i++)
        draft_put_char(out, utf8proc_toupper(expansion.count > 1 ? expansion.characters[i] : c),
                       origin);
}

static void put_title(Draft *out, int32_t c, Origin origin) {
    if (expand(c).count > 1)
        render_refuse(out->render, "capitalizing U+%04X", (unsigned)c);
    draft_put_char(out, utf8proc_totitle(c), origin);
}

static void put_lower(Draft *out, int32_t c, Origin origin) {
    if (c == CAPITAL_SIGMA) /* whose small form depends on its neighbours */
        render_refuse(out->render, "the lower case of U+%04X", (unsigned)c);
    draft_put_char(out, utf8proc_tolower(c), origin);
    if (c == DOTTED_CAPITAL_I)
        draft_put_char(out, DOT_ABOVE, origin);
}

static bool starts_word(Casing casing, int32_t previous) {
    if (casing == CASE_TITLE_METHOD)
        return previous >= 128 || !isalpha(previous);
    return casing == CASE_TITLE_FILTER &&
           (char_is_python_space(previous) ||
            (previous > 0 && previous < 128 && strchr("-({[<", previous)));
}

String string_recase(Render *render, String string, Casing casing) {
    Draft out = {render};
    int32_t previous = ' ';
    for (size_t at = 0; at < string.text.size && render_ok(render);) {
        Origin origin = string_origin(string, at);
        bool is_first = at == 0;
        int32_t c = utf8_next(string.text.data, &at);
        if (casing == CASE_TITLE_METHOD && c >= 128)
            render_refuse(render, "`title()` of text that is not ASCII");
        if (casing == CASE_UPPER || starts_word(casing, previous))
            put_upper(&out, c, origin);
        else if (casing == CASE_CAPITALIZED && is_first)
            put_title(&out, c, origin);
        else
            put_lower(&out, c, origin);
        previous = c;
    }
    return draft_string(&out);
}
