/*
 * The tokenizers of a run: brought by the user, or learned from the corpus. Either way a run holds
 * the text of a tokenizer.json and parses it as the server will, so that training and serving
 * cannot tokenize differently.
 */
#pragma once

#include "core/train/defaults.h"

typedef struct {
    Text json;        /* a tokenizer.json, in run->kept */
    const char *name; /* for messages */
    Tokenizer *tokenizer;
} Vocabulary;

/* Start from zero. `target` stays empty if the decoder uses `source` too. */
typedef struct {
    Vocabulary source, target;
} Vocabularies;

/* Takes the text of a tokenizer.json, or of the one in a folder. A NULL path leaves it empty. */
bool vocabulary_read(Run *run, const char *path, Vocabulary *vocabulary);

static inline bool vocabularies_need_learning(const Vocabularies *vocabularies,
                                              const Recipe *recipe) {
    return !vocabularies->source.json.data ||
           (recipe->separates_vocabularies && !vocabularies->target.json.data);
}

/*
 * Learns those that are needed and have no text yet, and parses all. Refuses to let two share an
 * embedding table unless every id means the same token in both.
 * `target_size`, unless negative, stands for the recipe's size in the target's.
 */
bool vocabularies_complete(Run *run, Vocabularies *vocabularies, const Recipe *recipe,
                           int64_t target_size, const Corpus *corpus);

void vocabularies_free(Vocabularies *vocabularies);

static inline const Vocabulary *vocabularies_of_decoder(const Vocabularies *vocabularies) {
    return vocabularies->target.tokenizer ? &vocabularies->target : &vocabularies->source;
}

/* Whether encoding adds `start` and nothing else, so that a prompt looks like a training row. */
bool vocabulary_frames_prompts(Run *run, const Vocabulary *vocabulary, int32_t start);

/* Each is NO_ID if no special token has one of the usual spellings. */
typedef struct {
    int32_t bos, eos, pad;
} SpecialIds;

SpecialIds vocabulary_find_specials(Run *run, const Vocabulary *vocabulary);
