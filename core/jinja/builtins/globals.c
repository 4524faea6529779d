/* The functions that every template may call: Jinja's, and the two that transformers adds. */
#include <time.h>

#include "core/base/size.h"
#include "core/jinja/builtins/builtin.h"

enum { MAX_RANGE = 100000 }; /* the sandbox's */

static Value range(const Invocation *call) {
    Render *render = call->render;
    bool has_start = call->at[1].kind != VALUE_OMITTED;
    int64_t at = has_start ? value_as_integer(render, call->at[0], call->name) : 0;
    int64_t stop = value_as_integer(render, call->at[has_start], call->name);
    int64_t step = invocation_integer(call, 2, 1);
    if (step == 0)
        render_fail(render, "a range's step cannot be zero");
    Items items = {0};
    while ((step > 0 ? at < stop : at > stop) && render_ok(render)) {
        if (items.count == MAX_RANGE)
            render_fail(render, "a range cannot have more than %d items", MAX_RANGE);
        items_add(render, &items, value_integer(at));
        if (__builtin_add_overflow(at, step, &at))
            break;
    }
    return value_items(VALUE_RANGE, items);
}

static void copy_members(Render *render, Value into, Value from) {
    for (size_t i = 0; from.kind == VALUE_DICT && i < from.dict->values.count; i++)
        dict_set(render, into, from.dict->keys.at[i], from.dict->values.at[i]);
}

/* The variant is the kind: a dict or a namespace, of other dicts' members and the keywords. */
static Value collect(const Invocation *call) {
    Value result = value_dict(call->render);
    Items others = call->arguments.positional;
    if (others.count > 1 || (others.count == 1 && others.at[0].kind != VALUE_DICT))
        render_refuse(call->render, "%s of anything but a dict", call->name);
    if (others.count > 0)
        copy_members(call->render, result, others.at[0]);
    copy_members(call->render, result, call->arguments.keywords);
    result.kind = call->variant;
    return result;
}

static Value raise_exception(const Invocation *call) {
    Render *render = call->render;
    Text words = value_to_string(render, call->at[0]).text;
    Error *error = &render->run->error;
    render->has_raised = render_ok(render);
    error_record(error, ERROR_INVALID, TEMPLATE_ERROR, NULL, "%.*s",
                 (int)size_min(words.size, sizeof error->message), words.data);
    return UNDEFINED;
}

/* In local time. A directive at a time, so that the rest of the format keeps its origins. */
static Value strftime_now(const Invocation *call) {
    Render *render = call->render;
    String rest = value_as_string(render, call->at[0], call->name);
    time_t seconds = time(NULL);
    struct tm now;
    localtime_r(&seconds, &now);
    Draft out = {render};
    for (size_t at; (at = string_find(render, rest, text_of("%"), 0)) != NOT_FOUND;) {
        Text tail = text_slice(rest.text, at, rest.text.size);
        size_t size = text_has_prefix(tail, text_of("%-")) ? 3 : 2;
        char directive[4] = "", text[64];
        memcpy(directive, tail.data, size_min(size, tail.size));
        if (!directive[size - 1] || !strchr("aAbBcdDeFHIjmMpRSTuUwWxXyY%", directive[size - 1])) {
            render_refuse(render, "`%s` in a date", directive);
            break;
        }
        draft_put(&out, string_slice(rest, 0, at));
        draft_put_text(&out, (Text){text, strftime(text, sizeof text, directive, &now)}, 0);
        rest = string_slice(rest, at + size, rest.text.size);
    }
    draft_put(&out, rest);
    return value_string(draft_string(&out));
}

const Builtin JINJA_GLOBALS[] = {
    {"range", range, {"start", "stop", "step"}, 1},
    {"dict", collect, .variant = VALUE_DICT, .is_variadic = true},
    {"namespace", collect, .variant = VALUE_NAMESPACE, .is_variadic = true},
    {"raise_exception", raise_exception, {"message"}, 1},
    {"strftime_now", strftime_now, {"format"}, 1},
    {"cycler"},
    {"joiner"},
    {"lipsum"},
    {0},
};
