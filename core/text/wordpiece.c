/* WordPiece: the longest token that fits, again and again. One miss makes the word unknown. */
#include "core/text/cutter.h"
#include "core/text/unicode.h"

static bool is_too_long(Text word, size_t max_chars) {
    size_t n_chars = 0;
    for (size_t at = 0; at < word.size && n_chars <= max_chars; at += utf8_size(word.data[at]))
        n_chars++;
    return n_chars > max_chars;
}

static bool cut_greedily(Work *work, const Cutter *cutter, Text word, WorkList *cuts) {
    for (size_t at = 0, size; at < word.size && work_continue(work); at += size) {
        int32_t id = -1;
        size = trie_longest(&cutter->wordpiece.trie, at ? cutter->wordpiece.inner_root : TRIE_ROOT,
                            text_slice(word, at, word.size), &id);
        if (size == 0)
            return false;
        cutter_add(work, cutter, cuts, id, at, at + size);
    }
    return true;
}

static void cut(Work *work, const Cutter *cutter, Text word, WorkList *cuts) {
    if (is_too_long(word, cutter->wordpiece.max_chars) || !cut_greedily(work, cutter, word, cuts)) {
        cuts->count = 0;
        cutter_add(work, cutter, cuts, -1, 0, word.size);
    }
}

void wordpiece_read(Spec spec, void *target) {
    Cutter *cutter = target;
    cutter->cut = cut;
    Entry *entries = vocab_read(&cutter->vocab, spec);
    cutter->unknown_id = vocab_read_id(&cutter->vocab, spec, "unk_token", true);
    cutter->wordpiece.max_chars = spec_count(spec, "max_input_chars_per_word", 100);
    Text prefix = spec_text(spec, "continuing_subword_prefix", "##");
    trie_build(&cutter->wordpiece.trie, spec, entries, cutter->vocab.n_items);
    if (spec_ok(spec))
        cutter->wordpiece.inner_root = trie_walk(&cutter->wordpiece.trie, prefix);
}
