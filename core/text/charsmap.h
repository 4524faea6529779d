/* SentencePiece's compiled normalisation rules: a double-array trie from text to replacement. */
#pragma once

#include "core/text/spec.h"

typedef struct {
    const uint32_t *units;
    size_t n_units;
    Text replacements; /* each ends with a NUL */
} Charsmap;

/* Copies the bytes. No bytes, no rules. */
const Charsmap *charsmap_read(Spec spec, Text bytes);

/* The size of the shortest or the longest start of `text` that has a rule; 0 if none has. */
size_t charsmap_find(const Charsmap *map, Text text, bool wants_longest, Text *replacement);
