/*
 * A corpus as token ids: its examples, their split into training and validation, and an epoch's
 * batches.
 *
 * All of it follows from the text, the settings and the seed. So a checkpoint stores only how many
 * epochs and batches are done, and a resumed run makes the same ones again.
 */
#pragma once

#include "core/ops/layout.h"
#include "core/train/corpus.h"
#include "core/train/objective.h"

typedef struct {
    Example *examples;
    size_t n_examples;
    size_t n_source_tokens, n_target_tokens;
    size_t n_blank, n_half_blank, n_too_long; /* lines or pairs that were skipped, by cause */
    size_t first_half_blank, first_too_long;  /* line numbers, from 1 */
} Dataset;

typedef struct {
    const Tokenizer *source, *target; /* often one and the same */
    int32_t eos;                      /* of the target's tokenizer */
    size_t max_tokens;                /* at least 1 */
    bool joins_lines; /* a language model's rows take as many consecutive lines as fit */
} Tokenization;

/*
 * Tokenizes a corpus into run->kept, exactly as the server would: sources as `text`, targets as
 * `target_text`, with EOS added if they lack it. A pair with more than `max_tokens` on a side is
 * skipped. A language model's longer lines are cut into pieces instead. Fails if nothing is left.
 */
bool dataset_encode(Run *run, const Corpus *corpus, const Tokenization *how, Dataset *dataset);

typedef enum {
    VALIDATES_ON_FILES, /* which a zeroed Splits says */
    VALIDATES_ON_HELD_OUT,
    VALIDATES_ON_TRAINING, /* when nothing is held out: some of the examples that it learns from */
} ValidationKind;

typedef struct {
    Dataset training, validation;
    ValidationKind validation_kind;
} Splits;

/* For a run without validation files: takes a `share` of the training set. Neither ends empty. */
bool splits_hold_out(Run *run, Splits *splits, double share);

typedef struct {
    Example *examples; /* all of the dataset's, shuffled */
    Span *batches;     /* of `examples` */
    size_t n_batches;
} Epoch;

/*
 * In `arena`. A batch has at most `n_tokens` on its longer side, unless one example has more, and
 * an epoch's batches are of about one size. Nothing is padded, so they need no sorting by length.
 */
Epoch batches_plan(Arena *arena, const Dataset *dataset, size_t n_tokens, uint32_t seed,
                   size_t epoch);
