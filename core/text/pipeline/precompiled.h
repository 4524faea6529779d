/*
 * SentencePiece's normalization rules, its `precompiled_charsmap`: a double-array trie from text to
 * replacement. It is walked as the file has it, so every index is checked as it is used.
 */
#pragma once

#include "core/text/section.h"

typedef struct {
    const uint32_t *units;
    size_t n_units;
    Text replacements; /* each ends with a NUL */
} Charsmap;

/* Copies the bytes. No bytes, no rules. */
const Charsmap *charsmap_read(Section section, Text bytes);

/* The size of the shortest or the longest start of `text` that has a rule; 0 if none has. */
size_t charsmap_find(const Charsmap *map, Text text, bool wants_longest, Text *replacement);
