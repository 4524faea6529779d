/*
 * The Precompiled normalizer. It is not SentencePiece's use of the same rules: a short grapheme
 * is replaced whole by the rule for its shortest start, and any other character by character.
 */
#include <utf8proc.h>

#include "core/text/steps.h"

enum { LONGEST_WHOLE_GRAPHEME = 5 };

typedef struct {
    Draft *draft;
    Aligned source;
    size_t at;
    CharEdit last; /* held back, since it also uses up what is deleted after it; c < 0 at first */
} Writer;

static void put(Writer *writer, CharEdit edit) {
    if (writer->last.c >= 0)
        draft_put_edit(writer->draft, writer->last, writer->source, &writer->at);
    writer->last = edit;
}

static void replace(Writer *writer, Text old, Text new) {
    size_t in_old = 0;
    for (size_t in_new = 0; in_new < new.size;) {
        put(writer, (CharEdit){utf8_next(new.data, &in_new), in_old < old.size});
        if (in_old < old.size)
            in_old += utf8_size(old.data[in_old]);
    }
    for (; in_old < old.size; in_old += utf8_size(old.data[in_old]))
        writer->last.n_used++;
}

static size_t grapheme_end(Work *work, Text text, size_t at) {
    int32_t state = 0, before = utf8_next(text.data, &at);
    for (size_t next = at; next < text.size && work_continue(work); at = next) {
        int32_t c = utf8_next(text.data, &next);
        bool are_ascii = (before | c) < 0x80 && before != '\r';
        if (are_ascii || utf8proc_grapheme_break_stateful(before, c, &state))
            break;
        before = c;
    }
    return at;
}

Aligned rewrite_graphemes(const EncodeStep *step, Aligned source, Draft *draft) {
    Writer writer = {draft, source, .last.c = -1};
    for (size_t at = 0, end; at < source.text.size && work_continue(draft->work); at = end) {
        end = grapheme_end(draft->work, source.text, at);
        Text old = text_slice(source.text, at, end), new;
        if (old.size <= LONGEST_WHOLE_GRAPHEME && charsmap_find(step->charsmap, old, false, &new)) {
            replace(&writer, old, new);
            continue;
        }
        for (; at < end && work_continue(draft->work); at += old.size) {
            new = old = (Text){source.text.data + at, utf8_size(source.text.data[at])};
            charsmap_find(step->charsmap, old, false, &new);
            replace(&writer, old, new);
        }
    }
    put(&writer, (CharEdit){0});
    return draft_result(draft);
}
