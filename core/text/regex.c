#include "core/text/regex.h"

#include <ctype.h>
#include <stdio.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "core/text/unicode.h"

enum { MAX_SOURCE_SIZE = 4096, STARTS_PER_CALL = 256 };

struct Regex {
    pcre2_code *code;
    Regex *next;
};

struct Matcher {
    pcre2_match_context *context;
    pcre2_match_data *data;
};

/* PCRE2's own \s takes in U+180E, and its \w leaves out marks. */
#define SPACE "\\t-\\r\\x85\\p{Z}"
#define WORD                                                                    \
    "\\p{L}\\p{M}\\p{Nd}\\p{Nl}\\p{Pc}\\x{24B6}-\\x{24E9}\\x{1F130}-\\x{1F149}" \
    "\\x{1F150}-\\x{1F169}\\x{1F170}-\\x{1F189}"
/* Oniguruma counts ², ³, ¹, ¼, ½ and ¾ as word characters too, but not within brackets. */
#define BARE_WORD WORD "\\xB2\\xB3\\xB9\\xBC-\\xBE"

static const struct {
    char letter;
    const char *alone, *in_class; /* NULL: refused */
} ESCAPES[] = {
    {'s', "[" SPACE "]", SPACE},     {'S', "[^" SPACE "]", "\\S"}, {'w', "[" BARE_WORD "]", WORD},
    {'W', "[^" BARE_WORD "]", NULL}, {'v', "\\x0B", "\\x0B"},
};
static const char SHARED_ESCAPES[] = "AZzDdPpaefnrtx";
static const char *const SHARED_GROUPS[] = {
    "(?:", "(?=", "(?!", "(?<=", "(?>", "(?<!", "(?i:", "(?i)"};

typedef struct {
    const char *in;
    char *out;
    size_t class_depth;
} Translation;

static bool take(Translation *t, size_t n_read, const char *written) {
    t->out = written ? stpcpy(t->out, written) : mempcpy(t->out, t->in, n_read);
    t->in += n_read;
    return true;
}

static bool translate_escape(Translation *t) {
    char letter = t->in[1];
    for (size_t i = 0; i < COUNT_OF(ESCAPES); i++)
        if (ESCAPES[i].letter == letter) {
            const char *written = t->class_depth ? ESCAPES[i].in_class : ESCAPES[i].alone;
            return written && take(t, 2, written);
        }
    if (letter == 'u' && strspn(t->in + 2, "0123456789abcdefABCDEF") >= 4) {
        char written[sizeof "\\x{0000}"];
        snprintf(written, sizeof written, "\\x{%.4s}", t->in + 2);
        return take(t, 6, written);
    }
    if (!letter || (isalnum((unsigned char)letter) && !strchr(SHARED_ESCAPES, letter)))
        return false;
    /* Braces here hold a name or a number: they are not a count. */
    bool has_braces = isalpha((unsigned char)letter) && strchr("Ppx", letter) && t->in[2] == '{';
    const char *close = has_braces ? strchr(t->in, '}') : NULL;
    return take(t, close ? (size_t)(close - t->in) + 1 : 2, NULL);
}

/* Oniguruma nests classes, which is a union, and intersects them. */
static bool translate_in_class(Translation *t) {
    if (text_starts_with(t->in, "&&") || text_starts_with(t->in, "[^") ||
        text_starts_with(t->in, "[:"))
        return false;
    t->class_depth += *t->in == '[';
    t->class_depth -= *t->in == ']';
    bool is_inner_bracket = *t->in == '[' || (*t->in == ']' && t->class_depth > 0);
    return take(t, 1, is_inner_bracket ? "" : NULL);
}

static bool translate_next(Translation *t) {
    if (*t->in == '\\')
        return translate_escape(t);
    if (t->class_depth > 0)
        return translate_in_class(t);
    if (*t->in == '[') {
        t->class_depth = 1;
        size_t size = t->in[1] == '^' ? 2 : 1;
        return take(t, size + (t->in[size] == ']'), NULL);
    }
    for (size_t i = 0; i < COUNT_OF(SHARED_GROUPS); i++)
        if (text_starts_with(t->in, SHARED_GROUPS[i]))
            return take(t, strlen(SHARED_GROUPS[i]), NULL);
    if (text_starts_with(t->in, "(?") || text_starts_with(t->in, "(*") ||
        text_starts_with(t->in, "}+"))
        return false;
    return text_starts_with(t->in, "{,") ? take(t, 2, "{0,") : take(t, 1, NULL);
}

static const char *translate(Spec spec, Text source) {
    if (source.size > MAX_SOURCE_SIZE || strlen(source.data) != source.size)
        spec_refuse(spec, "a regular expression with a NUL or more than %d bytes", MAX_SOURCE_SIZE);
    /* No byte of the source turns into more than the longest escape. */
    char *result = arena_zeroed(&spec.loader->run->scratch, source.size + 1, sizeof BARE_WORD);
    for (Translation t = {source.data, result}; result && *t.in;)
        if (!translate_next(&t)) {
            spec_refuse(spec, "the syntax at \"%.8s\" in a regular expression", t.in);
            return NULL;
        }
    return result;
}

const Regex *regex_compile(Spec spec, Text source) {
    const char *translated = translate(spec, source);
    Regex *regex = ARENA_NEW(spec.loader->arena, Regex, 1);
    if (!translated || !regex)
        return NULL;
    int status;
    PCRE2_SIZE offset;
    regex->code = pcre2_compile((PCRE2_SPTR)translated, PCRE2_ZERO_TERMINATED,
                                PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NO_AUTO_CAPTURE |
                                    PCRE2_NEVER_BACKSLASH_C | PCRE2_USE_OFFSET_LIMIT,
                                &status, &offset, NULL);
    if (!regex->code) {
        PCRE2_UCHAR reason[128];
        pcre2_get_error_message(status, reason, sizeof reason);
        spec_refuse(spec, "the regular expression \"%.100s\" (%s)", source.data, reason);
        return NULL;
    }
    /* Where the system forbids generated code, the interpreter gives the same answers. */
    pcre2_jit_compile(regex->code, PCRE2_JIT_COMPLETE);
    regex->next = *spec.loader->regexes;
    return *spec.loader->regexes = regex;
}

void regex_free_all(Regex *list) {
    for (; list; list = list->next)
        pcre2_code_free(list->code);
}

static void *allocate(size_t size, void *arena) {
    return arena_alloc(arena, size, 1);
}

static void leave_to_arena(void *memory, void *arena) {
    (void)memory, (void)arena;
}

static Matcher *matcher_create(Arena *arena) {
    pcre2_general_context *memory = pcre2_general_context_create(allocate, leave_to_arena, arena);
    Matcher *matcher = ARENA_NEW(arena, Matcher, 1);
    if (!memory || !matcher)
        return NULL;
    *matcher = (Matcher){pcre2_match_context_create(memory), pcre2_match_data_create(1, memory)};
    if (!matcher->context || !matcher->data)
        return NULL;
    pcre2_set_heap_limit(matcher->context, 128 * MIB / KIB);
    return matcher;
}

static int match_within(const Matcher *matcher, const Regex *regex, Text text, Range starts) {
    /* An honest pattern may step back over a long run of spaces a few times, but no more. */
    size_t max_steps = size_min(MIB + 16 * (text.size - starts.start), UINT32_MAX);
    pcre2_set_match_limit(matcher->context, (uint32_t)max_steps);
    pcre2_set_offset_limit(matcher->context, starts.end);
    /* Checking the UTF-8 would read the rest of the text again on every call. */
    int status = pcre2_match(regex->code, (PCRE2_SPTR)text.data, text.size, starts.start,
                             PCRE2_NO_UTF_CHECK, matcher->data, matcher->context);
    if (status == PCRE2_ERROR_JIT_STACKLIMIT) /* the interpreter keeps its stack in the arena */
        status = pcre2_match(regex->code, (PCRE2_SPTR)text.data, text.size, starts.start,
                             PCRE2_NO_UTF_CHECK | PCRE2_NO_JIT, matcher->data, matcher->context);
    return status;
}

bool regex_find(Work *work, const Regex *regex, Text text, size_t from, Range *match) {
    if (!work->matcher && !(work->matcher = matcher_create(&work->run->scratch)))
        return false;
    /* A few starting points at a time, so that even a slow pattern meets the deadline. */
    for (Range starts = {from, from}; run_continue(work->run); starts.start = starts.end) {
        starts.end = size_min(starts.start + STARTS_PER_CALL, text.size);
        while (starts.end < text.size && utf8_is_continuation(text.data[starts.end]))
            starts.end++;
        int status = match_within(work->matcher, regex, text, starts);
        if (status >= 0) {
            const PCRE2_SIZE *found = pcre2_get_ovector_pointer(work->matcher->data);
            *match = (Range){found[0], found[1]};
            return true;
        }
        if (status != PCRE2_ERROR_NOMATCH)
            return run_invalid(work->run, "pattern_too_slow", NULL,
                               "A regular expression in the model's tokenizer.json backtracks too "
                               "much on this text. Send shorter text, or token ids.");
        if (starts.end == text.size)
            break;
    }
    return false;
}
