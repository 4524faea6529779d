/*
 * A linear function of a value in the pass, for each row: vectors . value + constants. Carrying it
 * back through a step makes it the same function of that step's input.
 */
#pragma once

#include "core/tasks/circuits/score.h"

typedef struct {
    View vectors;      /* (B, width), in run->scratch */
    double *constants; /* (B), which all the steps add to */
} Direction;

/* The score, before any soft cap, as a function of the last stack's output. */
Direction direction_of_score(Run *run, const Model *model, const Aim *aims, size_t n_rows);

Direction direction_before_linear(Run *run, Direction after, const Linear *linear);

/* With the scale that the norm had for this input, (B, width). */
Direction direction_before_norm(Run *run, Direction after, const Norm *norm, View input);

/* Counts what edits added to the value as constant. With no `unedited`, there were none. */
void direction_pass_edits(Run *run, Direction direction, View unedited, View edited);
