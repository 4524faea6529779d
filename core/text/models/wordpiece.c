/*
 * WordPiece: the longest token that fits, again and again. After the first, tokens are looked up
 * under the prefix "##". One miss makes the whole word unknown.
 */
#include "core/text/models/model.h"
#include "core/text/unicode.h"

static bool is_too_long(Text word, size_t max_chars) {
    size_t n_chars = 0;
    for (size_t at = 0; at < word.size && n_chars <= max_chars; at += utf8_size(word.data[at]))
        n_chars++;
    return n_chars > max_chars;
}

static bool match_greedily(Workspace *ws, const SubwordModel *model, Text word, List *subwords) {
    for (size_t at = 0, size; at < word.size && workspace_continue(ws); at += size) {
        int32_t id = -1;
        size = trie_longest(&model->wordpiece.trie, at ? model->wordpiece.inner_root : TRIE_ROOT,
                            text_slice(word, at, word.size), &id);
        if (size == 0)
            return false;
        subword_add(ws, model, subwords, id, at, at + size);
    }
    return true;
}

static void tokenize(Workspace *ws, const SubwordModel *model, Text word, List *subwords) {
    if (is_too_long(word, model->wordpiece.max_chars) ||
        !match_greedily(ws, model, word, subwords)) {
        subwords->count = 0;
        subword_add(ws, model, subwords, -1, 0, word.size);
    }
}

void wordpiece_read(Section section, void *target) {
    SubwordModel *model = target;
    model->tokenize = tokenize;
    section.loader->spelling->is_wordpiece = true;
    Entry *entries = vocab_read(&model->vocab, section);
    model->unknown_id = vocab_read_id(&model->vocab, section, "unk_token", true);
    model->wordpiece.max_chars = section_count(section, "max_input_chars_per_word", 100);
    Text prefix = section_text(section, "continuing_subword_prefix", "##");
    trie_build(&model->wordpiece.trie, section, entries, model->vocab.n_items);
    if (section_ok(section))
        model->wordpiece.inner_root = trie_walk(&model->wordpiece.trie, prefix);
}
