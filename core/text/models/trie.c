#include "core/text/models/trie.h"

#include <stdlib.h>

#include "core/base/size.h"

/* XLM-RoBERTa's 250,000 tokens need under a tenth of this. */
enum { MAX_NODES = 1 << 24 };

static size_t common_size(Text a, Text b) {
    size_t size = 0;
    while (size < a.size && size < b.size && a.data[size] == b.data[size])
        size++;
    return size;
}

static int compare_entries(const void *left, const void *right) {
    const Entry *a = left, *b = right;
    int order = memcmp(a->text.data, b->text.data, size_min(a->text.size, b->text.size));
    if (order != 0)
        return order;
    return a->text.size != b->text.size ? (a->text.size < b->text.size ? -1 : 1) : a->id - b->id;
}

/* In sorted order, an entry adds one node to each level past what it shares with the one before. */
static size_t first_new_level(const Entry *entries, size_t i) {
    return 1 + (i > 0 ? common_size(entries[i - 1].text, entries[i].text) : 0);
}

/* `next[level]` is the first free node of each level. */
static void fill(Trie *trie, const Entry *entries, size_t n_entries, uint32_t *next) {
    trie->first_child[TRIE_ROOT] = next[0] = 1;
    trie->ids[TRIE_ROOT] = -1;
    for (size_t i = 0; i < n_entries; i++) {
        Text text = entries[i].text;
        for (size_t level = first_new_level(entries, i); level <= text.size; level++) {
            uint32_t node = next[level]++;
            trie->labels[node] = (uint8_t)text.data[level - 1];
            trie->first_child[node] = next[level + 1];
            trie->ids[node] = -1;
        }
        trie->ids[next[text.size] - 1] = entries[i].id;
    }
}

void trie_build(Trie *trie, Section section, Entry *entries, size_t n_entries) {
    for (size_t i = 0; i < n_entries && section_ok(section); i++)
        if (entries[i].text.size > MAX_TOKEN_SIZE)
            section_refuse(section, "a token of more than %d bytes (\"%.20s...\")", MAX_TOKEN_SIZE,
                           entries[i].text.data);
    if (!section_ok(section))
        return;
    qsort(entries, n_entries, sizeof *entries, compare_entries);

    uint32_t next[MAX_TOKEN_SIZE + 2] = {1};
    for (size_t i = 0; i < n_entries; i++)
        for (size_t level = first_new_level(entries, i); level <= entries[i].text.size; level++)
            next[level]++;
    size_t n_nodes = 0;
    for (size_t level = 0; level < COUNT_OF(next); level++) {
        size_t n_in_level = next[level];
        next[level] = (uint32_t)n_nodes;
        n_nodes += n_in_level;
    }
    if (n_nodes > MAX_NODES)
        section_refuse(section, "a vocabulary of more than %d distinct prefixes", MAX_NODES);

    Arena *arena = section.loader->arena;
    trie->first_child = arena_alloc(arena, n_nodes + 1, sizeof *trie->first_child);
    trie->labels = arena_alloc(arena, n_nodes, sizeof *trie->labels);
    trie->ids = arena_alloc(arena, n_nodes, sizeof *trie->ids);
    if (!trie->ids)
        return;
    fill(trie, entries, n_entries, next);
    trie->first_child[n_nodes] = (uint32_t)n_nodes;
}

uint32_t trie_walk(const Trie *trie, Text text) {
    uint32_t node = TRIE_ROOT;
    for (size_t i = 0; i < text.size && node != TRIE_NONE; i++)
        node = trie_step(trie, node, text.data[i]);
    return node;
}

size_t trie_longest(const Trie *trie, uint32_t node, Text text, int32_t *id) {
    size_t longest = 0;
    for (size_t i = 0; i < text.size && node != TRIE_NONE; i++) {
        node = trie_step(trie, node, text.data[i]);
        if (node != TRIE_NONE && trie->ids[node] >= 0) {
            *id = trie->ids[node];
            longest = i + 1;
        }
    }
    return longest;
}
