/*
 * A model in training, and all that decides its next step. A step takes the next batch (dataset.h),
 * differentiates its loss (objective.h) and moves the weights (adam.h).
 *
 * Nothing here reads a clock or keeps a random generator: the order of examples and the dropout are
 * functions of the seed and the step.
 */
#pragma once

#include "core/train/adam.h"
#include "core/train/design.h"
#include "core/train/history.h"

/* All is in the run's arenas but `epoch_arena`. It points into itself: never copy one. */
typedef struct {
    const Recipe *recipe; /* these three are complete, and outlive the trainer */
    const Splits *splits;
    const Design *design;

    Model model;
    Trainable trainable;
    Adam adam;
    History history; /* its n_steps is the run's */
    float *recent;   /* (n_averaged, n_values): a ring of the values at the last checkpoints */
    float *best;     /* (n_values): those at the history's best step */

    size_t n_epochs, n_batches; /* that are done: in all, and of the epoch under way */
    Epoch epoch;                /* empty until a step needs it */
    Arena epoch_arena;
} Trainer;

/* Seeds the model. Start from the first three fields, and call trainer_free even on failure. */
bool trainer_create(Run *run, Trainer *trainer);
void trainer_free(Trainer *trainer);

/* Learns from the next batch, and records it. A result that is not finite is an error. */
bool trainer_step(Run *run, Trainer *trainer, double rate);

/* Fails as a step would if the last one left a value that is not finite. */
bool trainer_check_values(Run *run, const Trainer *trainer);

/* Scores the model, records that with the last step, and keeps the values if they are the best. */
bool trainer_validate(Run *run, Trainer *trainer);

typedef enum { CANDIDATE_AVERAGE, CANDIDATE_LAST, CANDIDATE_BEST, N_CANDIDATES } Candidate;

typedef struct {
    Candidate chosen;
    double losses[N_CANDIDATES]; /* in validation */
    size_t n_averaged, best_step;
    const float *values; /* of the chosen one */
} Selection;

/*
 * Ends training: averages the last checkpoints, and chooses that unless validation finds the last
 * values or the best validated ones better.
 */
bool trainer_select(Run *run, Trainer *trainer, Selection *selection);
