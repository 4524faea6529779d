/* Templates against Jinja's own results, and what is refused, bounded and traced. */
#include <stdio.h>

#include "core/base/clock.h"
#include "core/io/file.h"
#include "core/jinja/jinja.h"
#include "tests/support/test.h"

enum { GIVEN = 7 }; /* the origin of every variable */

/* What it writes, in run->kept. With `marks_origins`, a given byte becomes a caret. */
static Text render_in(Run *run, Text source, const json_t *variables, bool marks_origins) {
    const JinjaTemplate *template = jinja_parse(run, &run->kept, source);
    if (!template)
        return (Text){0};
    Render render = render_start(run);
    String written = jinja_render(&render, template, value_from_json(&render, variables, GIVEN));
    char *copy = arena_copy(&run->kept, written.text.data, written.text.size);
    for (size_t at = 0; marks_origins && copy && at < written.text.size; at++)
        if (string_origin(written, at) == GIVEN)
            copy[at] = '^';
    render_finish(&render);
    return (Text){copy, written.text.size};
}

static Text text_in(const json_t *string) {
    return (Text){json_string_value(string), json_string_length(string)};
}

/* The file has the variables, and then pairs of a template and its text, or null for an error. */
TEST(gives_what_jinja_gives) {
    json_t *cases = file_read_json("tests/fixtures/chat/language.json", &(Error){0});
    ck_assert_uint_gt(json_array_size(cases), 100);
    for (size_t i = 1; i < json_array_size(cases); i++) {
        Text source = text_in(json_array_get(json_array_get(cases, i), 0));
        Text expected = text_in(json_array_get(json_array_get(cases, i), 1));
        Run run;
        run_start(&run, NULL);
        Text found = render_in(&run, source, json_array_get(cases, 0), false);
        if (expected.data)
            EXPECT(found.data && text_equals(found, expected), "%s\ngives %s\n  not %s",
                   source.data, found.data ? found.data : run.error.message, expected.data);
        else
            EXPECT(run.error.kind == ERROR_INVALID, "%s\ngives %s", source.data, found.data);
        run_finish(&run);
    }
    json_decref(cases);
}

static Error fault_of(const char *source, const RunOptions *options) {
    Run run;
    run_start(&run, options);
    render_in(&run, text_of(source), NULL, false);
    run_finish(&run);
    return run.error;
}

#define GROWING(start, step)                                                          \
    "{% set n = namespace(a=" start ") %}{% for i in range(999) %}{% set n.a = " step \
    " %}{% endfor %}"

static const struct {
    const char *source, *code, *message;
} FAULTS[] = {
    {"a\n{% include 'b' %}", UNSUPPORTED_TEMPLATE, "line 2: the tag `include` is not implemented."},
    {"{# \n #}\r\n{{ 1\n | wordwrap }}", UNSUPPORTED_TEMPLATE, "line 4: the filter `wordwrap`"},
    {"{{ 'a' is lower }}", UNSUPPORTED_TEMPLATE, "the test `lower`"},
    {"{{ 'a'.zfill is defined }}", UNSUPPORTED_TEMPLATE, "`zfill` of a string"},
    {"{{ ''.__class__ }}", UNSUPPORTED_TEMPLATE, "`__class__`"},
    {"{{ 'ab'.find('b', 1) }}", UNSUPPORTED_TEMPLATE, "`find` with these arguments"},
    {"{{ cycler(1) }}", UNSUPPORTED_TEMPLATE, "`cycler`"},
    {"{{ range(3) }}", UNSUPPORTED_TEMPLATE, "printing a range"},
    {"{{ 9223372036854775807 + 1 }}", UNSUPPORTED_TEMPLATE, "9223372036854775807 + 1"},
    {"{{ 1e308 * 10 }}", UNSUPPORTED_TEMPLATE, "not finite"},
    {"{{ 0x10 }}", UNSUPPORTED_TEMPLATE, "this way to write a number"},
    {"{{ '1_0' | int }}", UNSUPPORTED_TEMPLATE, "as a number"},
    {"{{ '\\ud800' }}", UNSUPPORTED_TEMPLATE, "this escape"},
    {"{{ '%5s' % 1 }}", UNSUPPORTED_TEMPLATE, "a format other than"},
    {"{{ 'Σ' | lower }}", UNSUPPORTED_TEMPLATE, "U+03A3"},
    {"{{ strftime_now('%Z') }}", UNSUPPORTED_TEMPLATE, "`%Z` in a date"},
    {"{% set g = [1] | select %}{{ g | list, g | list }}", UNSUPPORTED_TEMPLATE, "twice"},
    {"{% macro m() %}{{ varargs }}{% endmacro %}", UNSUPPORTED_TEMPLATE, "`varargs`"},
    {"{% set n = namespace() %}{% for x in [1] %}{% macro m() %}{% endmacro %}{% set n.m = m %}"
     "{% endfor %}{{ n.m() }}",
     UNSUPPORTED_TEMPLATE, "after the block that defined it"},
    {"{% set n = namespace() %}{% for x in [1] %}{% set n.l = loop %}{% endfor %}{{ n.l.last }}",
     UNSUPPORTED_TEMPLATE, "outside its body"},

    {"{% if 1 %}\n\n{% endfor %}", TEMPLATE_ERROR, "line 3: expected `endif`, but found `endfor`."},
    {"\n{{ user.name }}", TEMPLATE_ERROR, "line 2: `user` is undefined."},
    {"{% macro m() %}\n{{ 1 + 'a' }}{% endmacro %}\n{{ m() }}", TEMPLATE_ERROR,
     "line 2: `+` cannot take an integer and a string."},
    {"{{ raise_exception('Not ' ~ 1) }}", TEMPLATE_ERROR, "Not 1"},
    {"\xff", TEMPLATE_ERROR, "not UTF-8"},

    {"{{ '' * 9999999999 }}", TEMPLATE_ERROR, "steps"},
    {"{{ ('a' * 999 * 999 * 2) }}", TEMPLATE_ERROR, "writes more than"},
    {GROWING("'a'", "n.a + n.a"), TEMPLATE_ERROR, "MiB of memory"},
    {GROWING("[]", "[n.a]") "{{ n.a }}", TEMPLATE_ERROR, "nests more than"},
    {GROWING("[]", "[n.a]") "{{ n.a | tojson }}", TEMPLATE_ERROR, "nests more than"},
    {GROWING("[]", "[n.a]") "{{ n.a == n.a }}", TEMPLATE_ERROR, "nests more than"},
};

TEST_EACH(explains_a_fault, COUNT_OF(FAULTS)) {
    Error error = fault_of(FAULTS[row].source, NULL);
    EXPECT_CONTAINS(error.message, FAULTS[row].message);
    ck_assert_str_eq(error.code, FAULTS[row].code);
}

static const char *const NESTINGS[][3] = {
    {"{{ ", "(", ""},         {"{{ ", "not ", ""},
    {"{{ ", "-", ""},         {"{{ ", "1 if 1 else ", ""},
    {"{{ 1", " + 1", " }}"},  {"{{ 1", "|abs", " }}"},
    {"", "{% if 1 %}", ""},   {"{% set ", "(", ""},
    {"{{ ", "1 is eq [", ""},
};

TEST_EACH(bounds_nesting, COUNT_OF(NESTINGS)) {
    char source[8192], *end = stpcpy(source, NESTINGS[row][0]);
    for (size_t i = 0; i < 500; i++)
        end = stpcpy(end, NESTINGS[row][1]);
    stpcpy(end, NESTINGS[row][2]);
    Error error = fault_of(source, NULL);
    EXPECT_CONTAINS(error.message, "nests more than");
}

TEST(obeys_the_run) {
    RunOptions late = {.started = clock_now() - 2, .timeout = 1}, small = {.max_memory = MIB};
    ck_assert_int_eq(fault_of("{{ 1 }}", &late).kind, ERROR_DEADLINE);
    ck_assert_int_eq(fault_of("{{ range(99999) | length }}", &small).kind, ERROR_LIMIT);
}

static const char *const TRACES[][2] = {
    {"'<' + s | trim + '>'", "<^^^>"},
    {"s[1:3] ~ 1 ~ s[::-1]", "^^1^^^^^"},
    {"s.split('\"') | map('upper') | join('-')", "^^-^^"},
    {"s | replace('a', 'xy')", "^xy^^^"},
    {"[s] | tojson", "[\"^^^^^^\"]"},
    {"d, s | e | length", "({'^': 1}, 9)"},
    {"'%s.{}' % s.strip() ~ '{}'.format(s[1])", "^^^.{}^"},
    {"s | list | sort | unique | join", "^^^^"},
    {"strftime_now(s)", "^^^^^"},
};

TEST_EACH(keeps_origins, COUNT_OF(TRACES)) {
    json_t *variables = json_pack("{s:s,s:{s:i}}", "s", " a\"b ", "d", "k", 1);
    char source[128];
    snprintf(source, sizeof source, "{{ %s }}", TRACES[row][0]);
    Run run;
    run_start(&run, NULL);
    ck_assert_pstr_eq(render_in(&run, text_of(source), variables, true).data, TRACES[row][1]);
    run_finish(&run);
    json_decref(variables);
}
