/*
 * Learning a BPE vocabulary (Sennrich et al., 2016). The result is the text of a tokenizer.json, so
 * a trained model's tokenizer loads as any other does, here and in transformers.
 */
#pragma once

#include "core/base/run.h"
#include "core/base/text.h"

/* The first ids of every learned vocabulary. */
enum { LEARNED_PAD, LEARNED_BOS, LEARNED_EOS, LEARNED_UNKNOWN, N_LEARNED_SPECIALS };

typedef struct {
    const Text *lines; /* valid UTF-8 */
    size_t n_lines;
} Passages;

typedef struct {
    size_t vocab_size;      /* the most tokens, the special ones included */
    size_t min_count;       /* a pair that occurs less often is not merged */
    bool isolates_digits;   /* each digit stays a token of its own */
    bool is_language_model; /* encoding puts BOS first, instead of EOS last */
} LearnOptions;

/*
 * The text of a tokenizer.json, in run->kept; `data` is NULL on failure. The order of the lines
 * does not matter. A character with no token is spelt in bytes, unless `vocab_size` is below 1024
 * and has room for all that the lines have: an unseen one is then <unk>.
 */
Text learn_vocabulary(Run *run, const Passages *passages, size_t n_passages,
                      const LearnOptions *options);
