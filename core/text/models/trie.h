/*
 * Finds the tokens that a text starts with. It is built once from sorted entries, with no pointers
 * and nine bytes a node, so that a vocabulary of 250,000 tokens takes a few megabytes.
 */
#pragma once

#include "core/text/models/vocab.h"

/* Bounds the work at each position of a text. Real tokens stay under a quarter of this. */
enum { MAX_TOKEN_SIZE = 1024 };

#define TRIE_ROOT 0u
#define TRIE_NONE UINT32_MAX

/* Nodes are numbered level by level, so that a node's children are neighbours. */
typedef struct {
    uint32_t *first_child; /* (nodes + 1): the next node's is the end of this one's children */
    uint8_t *labels;       /* (nodes): the byte that leads to each node */
    int32_t *ids;          /* (nodes): of the token that ends at each node, or -1 */
} Trie;

/* Sorts the entries. Of two with one text, the larger id is found. */
void trie_build(Trie *trie, Section section, Entry *entries, size_t n_entries);

static inline uint32_t trie_step(const Trie *trie, uint32_t node, char byte) {
    uint32_t first = trie->first_child[node];
    const uint8_t *found =
        memchr(trie->labels + first, (uint8_t)byte, trie->first_child[node + 1] - first);
    return found ? (uint32_t)(found - trie->labels) : TRIE_NONE;
}

/* The node that all of `text` leads to, or TRIE_NONE. */
uint32_t trie_walk(const Trie *trie, Text text);

/* The size of the longest start of `text` that completes a token from `node`; 0 if none does. */
size_t trie_longest(const Trie *trie, uint32_t node, Text text, int32_t *id);
