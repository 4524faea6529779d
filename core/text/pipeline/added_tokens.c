#include "core/text/pipeline/added_tokens.h"

#include <stdlib.h>

static int compare_ids(const void *left, const void *right) {
    return ((const AddedToken *)left)->id - ((const AddedToken *)right)->id;
}

static AddedToken read_token(Section section) {
    Text content = section_text(section, "content", NULL);
    bool is_special = section_flag(section, "special", false);
    return (AddedToken){.content = content,
                        .sought = content,
                        .is_special = is_special,
                        .is_normalized = section_flag(section, "normalized", !is_special),
                        .is_single_word = section_flag(section, "single_word", false),
                        .strips_left = section_flag(section, "lstrip", false),
                        .strips_right = section_flag(section, "rstrip", false)};
}

/*
 * As in `tokenizers`, the ids that the file gives are not read: a token has its id in the
 * vocabulary, or else the next free one. A token listed twice has its first id and last settings.
 */
static void number_tokens(AddedTokens *added, Section section, const Vocab *vocab) {
    Entry *entries = ARENA_NEW(&section.loader->run->scratch, Entry, added->n_tokens);
    if (!entries)
        return;
    for (size_t i = 0; i < added->n_tokens; i++) {
        size_t index = added->n_tokens - 1 - i;
        entries[i] = (Entry){added->tokens[index].content, (int32_t)index};
    }
    Loader temporary = {.run = section.loader->run, .arena = &section.loader->run->scratch};
    Vocab firsts;
    vocab_build(&firsts, (Section){&temporary, NULL, section.name}, entries, added->n_tokens);

    int32_t next_id = (int32_t)vocab->n_items;
    for (size_t i = 0; i < added->n_tokens && section_ok(section); i++) {
        AddedToken token = added->tokens[i];
        AddedToken *first = &added->tokens[vocab_find(&firsts, token.content)];
        token.id = first == &added->tokens[i] ? vocab_find(vocab, token.content) : first->id;
        if (token.id < 0 && token.content.size > 0)
            token.id = next_id++;
        token.is_special |= first->is_special;
        added->tokens[i].id = -1;
        *first = token;
    }
    size_t n_kept = 0;
    for (size_t i = 0; i < added->n_tokens; i++)
        if (added->tokens[i].id >= 0 && added->tokens[i].content.size > 0)
            added->tokens[n_kept++] = added->tokens[i];
    added->n_tokens = n_kept;
    qsort(added->tokens, added->n_tokens, sizeof *added->tokens, compare_ids);
}

static void normalize_tokens(AddedTokens *added, Section section, const Steps *normalizer) {
    Run run; /* of its own, since the normalizer is not to be trusted yet */
    run_start(&run, &(RunOptions){.max_memory = 256 * MIB, .timeout = 10});
    Workspace ws = workspace_start(&run, 64 * KIB);
    Builder builders[2] = {0};
    for (size_t i = 0; i < added->n_tokens && section_ok(section); i++) {
        AddedToken *token = &added->tokens[i];
        if (!token->is_normalized)
            continue;
        Text text =
            steps_normalize(&ws, normalizer, aligned_start(&ws, token->content), builders).text;
        token->sought = (Text){arena_copy(section.loader->arena, text.data, text.size), text.size};
        if (run.error.kind == ERROR_UNAVAILABLE)
            error_no_memory(&section.loader->run->error);
        else if (!run_continue(&run))
            section_reject(section, "normalizing \"%.40s\" takes too much time or memory",
                           token->content.data);
    }
    run_finish(&run);
}

static void build_trie(AddedTokens *added, Section section, bool is_normalized) {
    Entry *entries = ARENA_NEW(&section.loader->run->scratch, Entry, added->n_tokens);
    size_t n_entries = 0;
    for (size_t i = 0; entries && i < added->n_tokens; i++)
        if (added->tokens[i].is_normalized == is_normalized)
            entries[n_entries++] = (Entry){added->tokens[i].sought, (int32_t)i};
    trie_build(&added->tries[is_normalized], section, entries, n_entries);
}

void added_read(AddedTokens *added, Section document, const Vocab *vocab, const Steps *normalizer) {
    Section section = {document.loader, NULL, "added_tokens"};
    const json_t *list = section_get(document, section.name)
                             ? section_need(document, section.name, JSON_ARRAY)
                             : NULL;
    added->tokens = ARENA_NEW(section.loader->arena, AddedToken, json_array_size(list));
    if (!added->tokens)
        return;
    for (; added->n_tokens < json_array_size(list) && section_ok(section); added->n_tokens++) {
        section.json = json_array_get(list, added->n_tokens);
        added->tokens[added->n_tokens] = read_token(section);
    }
    number_tokens(added, section, vocab);
    normalize_tokens(added, section, normalizer);
    build_trie(added, section, false);
    build_trie(added, section, true);
}

const AddedToken *added_by_id(const AddedTokens *added, int32_t id) {
    if (id < 0)
        return NULL;
    return bsearch(&(AddedToken){.id = id}, added->tokens, added->n_tokens, sizeof *added->tokens,
                   compare_ids);
}

int32_t added_find(const AddedTokens *added, Text content) {
    for (size_t i = 0; i < added->n_tokens; i++)
        if (text_equals(added->tokens[i].content, content))
            return added->tokens[i].id;
    return -1;
}

static bool stands_alone(Text text, Range range) {
    return !(range.start > 0 && char_is_word(utf8_previous(text.data, &range.start))) &&
           !(range.end < text.size && char_is_word(utf8_next(text.data, &range.end)));
}

static bool is_quoted(const AddedScan *scan, Range range) {
    AlignedText source = {scan->text, scan->spans};
    return aligned_touches(aligned_slice(source, range.start, range.end), scan->is_quoted);
}

/* The leftmost token, and of those the longest. */
static const AddedToken *find(AddedScan *scan, Range *match) {
    const Trie *trie = &scan->added->tries[scan->is_normalized];
    bool is_empty = trie->first_child[TRIE_ROOT] == trie->first_child[TRIE_ROOT + 1];
    while (!is_empty && scan->at < scan->text.size && workspace_continue(scan->ws)) {
        int32_t index = 0;
        size_t size = trie_longest(trie, TRIE_ROOT,
                                   text_slice(scan->text, scan->at, scan->text.size), &index);
        *match = (Range){scan->at, scan->at + size};
        const AddedToken *token = &scan->added->tokens[index];
        if (size > 0 && token->is_special && is_quoted(scan, *match))
            size = 0; /* and a real one may start within it */
        scan->at += size ? size : utf8_size(scan->text.data[scan->at]);
        if (size > 0 && !(token->is_special && scan->added->skips_special) &&
            (!token->is_single_word || stands_alone(scan->text, *match)))
            return token;
    }
    return NULL;
}

bool added_next(AddedScan *scan) {
    if (scan->is_done || scan->text.size == 0)
        return false;
    size_t n_taken = scan->match.end;
    Range match;
    scan->token = find(scan, &match);
    if (!scan->token) {
        scan->is_done = true;
        match = (Range){scan->text.size, scan->text.size};
    }
    /* A token of spaces can lie among those that the one before it stripped. */
    if (scan->token && scan->token->strips_left)
        match.start = spaces_before(scan->text, size_max(match.start, n_taken), n_taken);
    if (scan->token && scan->token->strips_right)
        match.end = spaces_after(scan->text, size_max(match.end, n_taken));
    scan->gap = (Range){n_taken, size_max(match.start, n_taken)};
    scan->match = (Range){match.start, size_max(match.start, match.end)};
    return run_ok(scan->ws->run);
}
