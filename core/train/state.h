/*
 * A training checkpoint: all that a run needs to go on, but for the corpus, of which it keeps
 * hashes.
 *
 * It is one safetensors file, so that one rename replaces it and no kill can part the weights from
 * their optimiser's state. The vectors are its tensors, the rest is its metadata, and a checksum
 * covers both.
 */
#pragma once

#include "core/io/safetensors.h"
#include "core/train/trainer.h"

/*
 * Raised when an older program would misread a checkpoint. Every earlier version must still resume,
 * and has a fixture in tests/fixtures/checkpoints. The format includes the order of params_visit.
 */
enum { STATE_FORMAT_VERSION = 1 };

/* What is stored beside the trainer. */
typedef struct {
    Text settings;                    /* the caller's own record of them */
    Text config;                      /* as JSON */
    Text tokenizer, target_tokenizer; /* the second may be missing */
    uint64_t hashes[N_CORPUS_FILES];
    Reading reading; /* of the corpus, under which it has those hashes */
    double seconds;  /* that the run has taken */
} StateMetadata;

/* Replaces the folder's checkpoint atomically. */
bool state_save(Run *run, const char *folder, const Trainer *trainer,
                const StateMetadata *metadata);

/* Start from zero. */
typedef struct {
    StateMetadata metadata; /* in run->kept */
    const char *path;
    MappedFile file;
    TensorList tensors;
    size_t n_epochs, n_batches;
} State;

/* Refuses a newer format, and a file that is not as it was written. */
bool state_open(Run *run, const char *folder, State *state);

/* Puts a new trainer, made from the same settings, where the saved one was. */
bool state_restore(Run *run, const State *state, Trainer *trainer);

void state_close(State *state); /* leaves the metadata */
