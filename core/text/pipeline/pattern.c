#include "core/text/pipeline/pattern.h"

#include <oniguruma.h>
#include <pthread.h>

enum { MAX_SOURCE_SIZE = 4096 };

/* Entries of the backtracking stack: those that go uncharged, and the bytes that one may take. */
enum { FREE_STACK = 4096, STACK_ENTRY_SIZE = 64 };

struct Regex {
    OnigRegex compiled;
    Regex *next;
};

static pthread_once_t oniguruma_once = PTHREAD_ONCE_INIT;

static void start_oniguruma(void) {
    onig_initialize((OnigEncoding[]){ONIG_ENCODING_UTF8}, 1);
}

const Regex *regex_compile(Section section, Text source) {
    pthread_once(&oniguruma_once, start_oniguruma);
    if (source.size > MAX_SOURCE_SIZE)
        section_refuse(section, "a regular expression of more than %d bytes", MAX_SOURCE_SIZE);
    /* \G and \K need a search, where attnd tries one start at a time. \g escapes the limits. */
    for (size_t at = 0; at + 1 < source.size; at++)
        if (source.data[at] == '\\' && strspn(&source.data[++at], "GKg") > 0)
            section_refuse(section, "`\\%c` in a regular expression", source.data[at]);
    Regex *regex = ARENA_NEW(section.loader->arena, Regex, 1);
    if (!regex)
        return NULL;
    const OnigUChar *start = (const OnigUChar *)source.data;
    OnigErrorInfo info;
    int status = onig_new(&regex->compiled, start, start + source.size, ONIG_OPTION_NONE,
                          ONIG_ENCODING_UTF8, ONIG_SYNTAX_ONIGURUMA, &info);
    if (status != ONIG_NORMAL) {
        OnigUChar reason[ONIG_MAX_ERROR_MESSAGE_LEN];
        onig_error_code_to_str(reason, status, &info);
        section_refuse(section, "the regular expression \"%.100s\" (%s)", source.data, reason);
        return NULL;
    }
    regex->next = *section.loader->regexes;
    return *section.loader->regexes = regex;
}

void regex_free_all(Regex *list) {
    for (; list; list = list->next)
        onig_free(list->compiled);
}

int regex_match_name(const char *source, const char *name) {
    pthread_once(&oniguruma_once, start_oniguruma);
    const OnigUChar *start = (const OnigUChar *)source, *text = (const OnigUChar *)name;
    OnigRegex regex;
    if (onig_new(&regex, start, start + strlen(source), ONIG_OPTION_NONE, ONIG_ENCODING_ASCII,
                 ONIG_SYNTAX_PERL, &(OnigErrorInfo){0}) != ONIG_NORMAL)
        return -1;
    int status = onig_match(regex, text, text + strlen(name), text, NULL, ONIG_OPTION_NONE);
    onig_free(regex);
    return status == ONIG_MISMATCH ? 0 : status < 0 ? -1 : 1;
}

/*
 * The size of the match that starts at `at`, or a negative status. Oniguruma allocates its own
 * stack, so a match that outgrows the free part runs again with more, charged to the run.
 */
static int match_at(Run *run, const Regex *regex, Text text, size_t at, OnigMatchParam *limits) {
    /* An honest pattern may step back over a long run of spaces a few times, but no more. */
    size_t max_steps = size_min(MIB + 16 * (text.size - at), INT32_MAX);
    onig_set_retry_limit_in_match_of_match_param(limits, max_steps);
    const OnigUChar *data = (const OnigUChar *)text.data;
    int status = ONIGERR_MATCH_STACK_LIMIT_OVER;
    for (size_t n_entries = FREE_STACK;
         status == ONIGERR_MATCH_STACK_LIMIT_OVER && n_entries <= max_steps; n_entries *= 2) {
        size_t charge = (n_entries - FREE_STACK) * STACK_ENTRY_SIZE;
        if (!run_continue(run) || (charge && !budget_take(&run->budget, charge, &run->error)))
            break;
        onig_set_match_stack_limit_size_of_match_param(limits, (unsigned)n_entries);
        status = onig_match_with_param(regex->compiled, data, data + text.size, data + at, NULL,
                                       ONIG_OPTION_NONE, limits);
        if (charge)
            budget_return(&run->budget, charge);
    }
    return status;
}

/* Not onig_search, which could take quadratic time with no look at the deadline. */
static bool find_regex(Run *run, const Regex *regex, Text text, size_t at, Range *match) {
    OnigMatchParam *limits = onig_new_match_param();
    if (!limits)
        return error_no_memory(&run->error);
    int status;
    while ((status = match_at(run, regex, text, at, limits)) == ONIG_MISMATCH && at < text.size)
        at += utf8_size(text.data[at]);
    onig_free_match_param(limits);
    if (status == ONIGERR_MEMORY)
        return error_no_memory(&run->error);
    if (status < ONIG_MISMATCH)
        return run_invalid(run, "pattern_too_slow", NULL,
                           "A regular expression in the model's tokenizer.json backtracks too "
                           "much on this text. Send shorter text, or token ids.");
    *match = (Range){at, at + (size_t)status};
    return status >= 0;
}

Pattern pattern_read(Section section) {
    section.json = section_need(section, "pattern", JSON_OBJECT);
    if (section_get(section, "Regex"))
        return (Pattern){.regex = regex_compile(section, section_text(section, "Regex", NULL))};
    return (Pattern){.literal = section_text(section, "String", NULL)};
}

static bool find(const Scan *scan, size_t from, Range *match) {
    const Pattern *pattern = scan->pattern;
    Text text = scan->text;
    if (pattern->regex)
        return find_regex(scan->ws->run, pattern->regex, text, from, match);
    if (pattern->is_member) {
        for (*match = (Range){from, from}; match->end < text.size && workspace_continue(scan->ws);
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
    if (scan->text.size == 0 || !workspace_continue(scan->ws))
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
    return at < scan->text.size && run_ok(scan->ws->run);
}
