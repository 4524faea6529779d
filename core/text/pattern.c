#include "core/text/pattern.h"

Pattern pattern_read(Spec spec) {
    spec.json = spec_need(spec, "pattern", JSON_OBJECT);
    if (spec_get(spec, "Regex"))
        return (Pattern){.regex = regex_compile(spec, spec_text(spec, "Regex", NULL))};
    return (Pattern){.literal = spec_text(spec, "String", NULL)};
}

static bool find(const Scan *scan, size_t from, Range *match) {
    const Pattern *pattern = scan->pattern;
    Text text = scan->text;
    if (pattern->regex)
        return regex_find(scan->work, pattern->regex, text, from, match);
    if (pattern->is_member) {
        for (*match = (Range){from, from}; match->end < text.size && work_continue(scan->work);
             match->start = match->end)
            if (pattern->is_member(utf8_next(text.data, &match->end)))
                return true;
        return false;
    }
    Text literal = pattern->literal;
    const char *found = memmem(text.data + from, text.size - from, literal.data, literal.size);
    if (found)
        *match = (Range){(size_t)(found - text.data), (size_t)(found - text.data) + literal.size};
    return found;
}

/* An empty match right after another match does not count. */
static bool find_next(const Scan *scan, Range *match) {
    size_t at = scan->range.end;
    if (!find(scan, at, match))
        return false;
    if (match->end > at || !scan->is_match)
        return true;
    return at < scan->text.size && find(scan, at + utf8_size(scan->text.data[at]), match);
}

bool scan_next(Scan *scan) {
    if (scan->text.size == 0 || !work_continue(scan->work))
        return false;
    size_t at = scan->range.end;
    if (!scan->has_ahead && (at < scan->text.size || scan->is_match))
        scan->has_ahead = find_next(scan, &scan->ahead);
    scan->is_match = scan->has_ahead && scan->ahead.start == at;
    if (scan->is_match) {
        scan->range = scan->ahead;
        scan->has_ahead = false;
        return true;
    }
    scan->range = (Range){at, scan->has_ahead ? scan->ahead.start : scan->text.size};
    return at < scan->text.size && run_ok(scan->work->run);
}
