/*
 * Tokens by text, through a hash table, and by id. Ids may have gaps, and a text may hold any byte.
 */
#pragma once

#include "core/text/section.h"

typedef struct {
    Text text;
    int32_t id;
} Entry;

typedef struct {
    uint32_t offset, size;
    int32_t id;
} VocabItem;

typedef struct {
    char *bytes;           /* every text, end to end */
    VocabItem *items;      /* (n_items) */
    uint32_t *by_hash;     /* (hash_mask + 1): an index into `items` plus one, or 0 */
    uint32_t *by_id;       /* (n_ids): the same */
    size_t n_items, n_ids; /* n_ids is one more than the largest id */
    size_t hash_mask;
    uint64_t seed; /* random, so that no file can be made to collide */
} Vocab;

/* Copies the entries. Of two with one text, the later is found. */
void vocab_build(Vocab *vocab, Section section, const Entry *entries, size_t n_entries);

/* From the member "vocab": {"text": id}. Returns its n_items entries, in the loader's scratch. */
Entry *vocab_read(Vocab *vocab, Section section);

int32_t vocab_find(const Vocab *vocab, Text text); /* or -1 */
Text vocab_text(const Vocab *vocab, int32_t id);   /* `data` is NULL if there is none */

/* The id of the token that a member names; -1 if it is absent and not required. */
int32_t vocab_read_id(const Vocab *vocab, Section section, const char *key, bool is_required);
