/*
 * Text files as lines to learn from: the first step from files to batches, which dataset.h
 * continues.
 *
 * A translator's two files are matched by line number alone, so one stray line shifts every later
 * pair, and training would go on without a sign. So files pair up only where one reading is
 * plausible. Any other is refused, or noted for a warning. One table may stand for both: pairs.h
 * reads it. Any file may be compressed with gzip.
 */
#pragma once

#include <stdint.h>

#include "core/train/pairs.h"

/* Line i of one is the translation of line i of the other. A language model has no source. */
typedef struct {
    Lines source, target;
    size_t first_doubtful; /* the line from which stray blank lines may shift the pairs; or 0 */
    PairsLayout table;
} Corpus;

/*
 * In run->kept. `source_path` may be NULL; otherwise both get the same number of lines. An error
 * names the file and the line.
 */
bool corpus_read(Run *run, const char *source_path, const char *target_path, Reading reading,
                 Corpus *corpus);

/* Whether most of its pairs have the same text on both sides. */
bool corpus_is_copy(const Corpus *corpus);

/* A language model has only the targets, and the validation files may be missing. */
typedef enum {
    FILE_SOURCE,
    FILE_TARGET,
    FILE_VALIDATION_SOURCE,
    FILE_VALIDATION_TARGET,
    N_CORPUS_FILES,
} CorpusFile;

typedef struct {
    Corpus training, validation;
    Reading reading;
    uint64_t hashes[N_CORPUS_FILES]; /* of each file's text, however it is saved; 0: no file */
} Corpora;

typedef struct {
    const char *paths[N_CORPUS_FILES]; /* NULL for one that is not used */
    bool is_table[N_CORPUS_FILES];     /* then it is the path of the source and of the target */
    PairsFormat format;                /* of every table */
} CorpusFiles;

/* In run->kept. */
bool corpora_read(Run *run, const CorpusFiles *files, Reading reading, Corpora *corpora);
