#include "core/jinja/builtins/builtin.h"

#include <stdio.h>

bool name_is_among(Text name, const char *words) {
    for (size_t size; *words; words += size + (words[size] == ' ')) {
        size = strcspn(words, " ");
        if (text_equals(name, (Text){words, size}))
            return true;
    }
    return false;
}

const Builtin *builtin_find(const Builtin *table, Text name) {
    while (table->name && !name_is(name, table->name))
        table++;
    return table->name ? table : NULL;
}

static void match_arguments(const Builtin *builtin, Invocation *call) {
    const Arguments *arguments = &call->arguments;
    size_t n_used = 0;
    for (size_t i = 0; i < MAX_PARAMETERS && builtin->parameters[i]; i++) {
        const Value *given = i < arguments->positional.count
                                 ? &arguments->positional.at[i]
                                 : dict_find(call->render, arguments->keywords,
                                             value_string(string_of(builtin->parameters[i])));
        if (given)
            call->at[i] = *given;
        else if (i < builtin->n_required)
            render_fail(call->render, "%s needs `%s`", call->name, builtin->parameters[i]);
        n_used += given != NULL;
    }
    if (n_used < arguments_count(arguments) && !builtin->is_variadic)
        render_refuse(call->render, "%s with these arguments", call->name);
}

Value builtin_call(Render *render, const Builtin *builtin, Value self, const Arguments *arguments) {
    char name[32];
    snprintf(name, sizeof name, "`%s`", builtin->name);
    Invocation call = {render, name, builtin->variant, self, .arguments = *arguments};
    for (size_t i = 0; i < MAX_PARAMETERS; i++)
        call.at[i].kind = VALUE_OMITTED;
    match_arguments(builtin, &call);
    if (!builtin->function)
        render_refuse(render, "%s", name);
    if (!builtin->function || !render_spend(render, 8) || !render_enter(render))
        return UNDEFINED;
    Value result = builtin->function(&call);
    render_leave(render);
    return render_ok(render) ? result : UNDEFINED;
}

Value builtin_filter(Render *render, Text name, Value self, const Arguments *arguments) {
    const Builtin *filter = builtin_find(VALUE_FILTERS, name);
    if (filter || (filter = builtin_find(LIST_FILTERS, name)))
        return builtin_call(render, filter, self, arguments);
    render_refuse(render, "the filter `%.*s`", QUOTED(name));
    return UNDEFINED;
}

bool builtin_test(Render *render, Text name, Value self, const Arguments *arguments) {
    const Builtin *test = builtin_find(JINJA_TESTS, name);
    if (!test)
        render_refuse(render, "the test `%.*s`", QUOTED(name));
    return test && value_is_true(builtin_call(render, test, self, arguments));
}

int64_t invocation_integer(const Invocation *call, size_t index, int64_t otherwise) {
    Value given = call->at[index];
    return value_is(given, KINDS_ABSENT) ? otherwise
                                         : value_as_integer(call->render, given, call->name);
}
