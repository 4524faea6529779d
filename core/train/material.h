/* The examples of a run: those to learn from, and those to judge it by. */
#pragma once

#include "core/train/vocabulary.h"

/* A language model has only the targets, and the validation files may be missing. */
typedef enum {
    FILE_SOURCE,
    FILE_TARGET,
    FILE_VALIDATION_SOURCE,
    FILE_VALIDATION_TARGET,
    N_CORPUS_FILES,
} CorpusFile;

typedef enum {
    VALIDATES_ON_FILES,
    VALIDATES_ON_HELD_OUT,
    VALIDATES_ON_TRAINING, /* when nothing is held out: some of the examples that it learns from */
} ValidationKind;

typedef struct {
    Corpus corpus, validation_corpus;
    uint64_t hashes[N_CORPUS_FILES]; /* of each file's text, however it is saved; 0: no file */
    Dataset training, validation;
    ValidationKind validation_kind;
} Material;

/* In run->kept. `paths` has N_CORPUS_FILES items, NULL for a file that is not used. */
bool material_read(Run *run, const char *const *paths, Material *material);

/* Makes the two datasets, neither of them empty. It chooses the recipe's `hold_out`. */
bool material_encode(Run *run, Material *material, const Vocabularies *vocabularies,
                     const Arch *arch, Recipe *recipe);
