/*
 * NFD, NFKD, NFC and NFKC, as Unicode's annex 15 has them: decompose, sort the marks, and compose.
 * utf8proc has the data, but its own passes would lose the alignment.
 */
#include <stdlib.h>
#include <utf8proc.h>

#include "core/text/pipeline/steps.h"

enum { MAX_DECOMPOSITION = 18, FIRST_COMBINING = 0x300 };

typedef struct {
    CharEdit edit;
    uint32_t combining_class; /* 0 for a starter */
    uint32_t order;           /* makes the sort stable */
} Part;

static void decompose(Workspace *ws, List *parts, int32_t c, bool is_compatible) {
    int32_t chars[MAX_DECOMPOSITION] = {c};
    int unused = 0;
    utf8proc_option_t options = UTF8PROC_DECOMPOSE | (is_compatible ? UTF8PROC_COMPAT : 0);
    utf8proc_ssize_t count = utf8proc_decompose_char(c, chars, MAX_DECOMPOSITION, options, &unused);
    for (utf8proc_ssize_t i = 0; i < count && i < MAX_DECOMPOSITION; i++) {
        Part *part = list_add(ws, parts, sizeof *part);
        if (part)
            *part = (Part){{chars[i], i == 0},
                           (uint32_t)utf8proc_get_property(chars[i])->combining_class,
                           (uint32_t)parts->count};
    }
}

static int compare_parts(const void *left, const void *right) {
    const Part *a = left, *b = right;
    if (a->combining_class != b->combining_class)
        return a->combining_class < b->combining_class ? -1 : 1;
    return (a->order > b->order) - (a->order < b->order);
}

static void sort_marks(Part *parts, size_t n_parts) {
    for (size_t start = 0, end; start < n_parts; start = end + 1) {
        for (end = start; end < n_parts && parts[end].combining_class != 0;)
            end++;
        if (end - start > 1)
            qsort(parts + start, end - start, sizeof *parts, compare_parts);
    }
}

static bool absorb(CharEdit *starter, CharEdit next) {
    int32_t pair[] = {starter->c, next.c};
    /* utf8proc 2.8 takes U+11A7, a vowel, for an empty final consonant, and swallows it. */
    if (next.c == 0x11A7 ||
        utf8proc_normalize_utf32(pair, 2, UTF8PROC_COMPOSE | UTF8PROC_STABLE) != 1)
        return false;
    *starter = (CharEdit){pair[0], starter->n_used + next.n_used};
    return true;
}

static size_t compose(Workspace *ws, Part *parts, size_t n_parts) {
    size_t n_kept = 0;
    Part *starter = NULL;
    for (size_t i = 0; i < n_parts && workspace_continue(ws); i++) {
        bool is_blocked =
            !starter || (starter != &parts[n_kept - 1] &&
                         parts[n_kept - 1].combining_class >= parts[i].combining_class);
        if (!is_blocked && absorb(&starter->edit, parts[i].edit))
            continue;
        if (parts[i].combining_class == 0)
            starter = &parts[n_kept];
        parts[n_kept++] = parts[i];
    }
    return n_kept;
}

/* The end of the ASCII at `at`, less a last character that a mark may follow. */
static size_t skip_plain(Text text, size_t at) {
    while (at < text.size && (uint8_t)text.data[at] < 0x80 &&
           (at + 1 == text.size || (uint8_t)text.data[at + 1] < 0x80))
        at++;
    return at;
}

/* Decomposes from `at` up to a character that nothing before it can combine with. */
static size_t decompose_stretch(Workspace *ws, List *parts, Text text, size_t at,
                                bool is_compatible) {
    parts->count = 0;
    for (size_t next = at; next < text.size && workspace_continue(ws); at = next) {
        int32_t c = utf8_next(text.data, &next);
        if (c < FIRST_COMBINING && parts->count > 0)
            break;
        decompose(ws, parts, c, is_compatible);
    }
    return at;
}

AlignedText rewrite_normal_form(const EncodeStep *step, AlignedText source, Builder *builder) {
    Workspace *ws = builder->ws;
    List list = {0};
    for (size_t at = 0; at < source.text.size && workspace_continue(ws);) {
        size_t used = skip_plain(source.text, at);
        if (at == 0 && used == source.text.size)
            return source;
        builder_copy(builder, aligned_slice(source, at, used));
        at = decompose_stretch(ws, &list, source.text, used, step->form.is_compatible);
        Part *parts = list.items;
        sort_marks(parts, list.count);
        size_t n_parts = step->form.composes ? compose(ws, parts, list.count) : list.count;
        for (size_t i = 0; i < n_parts && workspace_continue(ws); i++)
            builder_put_edit(builder, parts[i].edit, source, &used);
    }
    return builder_result(builder);
}
