/* Text files as examples to learn from. */
#pragma once

#include "core/text/lines.h"
#include "core/train/objective.h"

/* Line i of one is the translation of line i of the other. A language model has no source. */
typedef struct {
    Lines source, target;
    size_t first_doubtful; /* the line from which stray blank lines may shift the pairs; or 0 */
} Corpus;

/*
 * In run->kept. `source_path` may be NULL; otherwise both get the same number of lines. An error
 * names the file and the line.
 */
bool corpus_read(Run *run, const char *source_path, const char *target_path, Corpus *corpus);

typedef struct {
    Example *examples;
    size_t n_examples;
    size_t n_source_tokens, n_target_tokens;
    size_t n_blank, n_half_blank, n_too_long; /* lines or pairs that were skipped, by cause */
    size_t first_half_blank, first_too_long;  /* line numbers, from 1 */
} Dataset;

/* Appends an example, for which there must be room, and counts its tokens. */
void dataset_add(Dataset *dataset, Example example);

typedef struct {
    const Tokenizer *source, *target; /* often one and the same */
    int32_t eos;                      /* of the target's tokenizer */
    size_t max_tokens;                /* at least 1 */
} Coding;

/*
 * Tokenizes a corpus into run->kept, exactly as the server would: sources as `text`, targets as
 * `target_text`, with EOS added if they lack it. A pair with more than `max_tokens` on a side is
 * skipped. A language model's longer lines are cut into pieces instead.
 */
bool corpus_encode(Run *run, const Corpus *corpus, const Coding *coding, Dataset *dataset);
