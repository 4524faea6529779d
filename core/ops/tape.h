/*
 * Gradients. While a run has a tape, each operation records its result and its derivative, and
 * nothing is released; tape_backward then runs the derivatives in reverse.
 *
 * A recorded View, and any rows or columns of it, points to its Node. A View with no Node is a
 * constant. What a derivative reads must last until then: inputs, layouts, masks and weights.
 */
#pragma once

#include "core/base/run.h"
#include "core/base/view.h"

/* A parameter to be learned, known by the address of its values: a vector, or a Matrix's `data`. */
typedef struct {
    const void *values;
    float *gradient; /* row-major; derivatives add to it */
} Learned;

typedef struct GradientBuffer GradientBuffer;

typedef struct Tape {
    const Learned *learned; /* sorted by address */
    size_t n_learned;
    Node *last;
    Arena memory;          /* of gradients, which outlive releases of scratch */
    GradientBuffer *spare; /* those that have been passed on, to use again while still warm */
    ArenaMark start;
} Tape;

/* Records on `tape` from here on. With no `learned`, only activations get gradients. */
void tape_start(Run *run, Tape *tape, const Learned *learned, size_t n_learned);

/* Ends recording, and frees the gradients and all scratch taken since the start. */
void tape_finish(Run *run);

/* Returns x as an input whose gradient is kept, for tape_gradient to read after the backward pass.
 */
View tape_watch(Run *run, View x);

/* The gradient that has reached x so far, to read or to add to. Empty if x is a constant. */
View tape_gradient(Run *run, View x);

/* Frees the gradient of a watched input that has been read. */
void tape_forget(Run *run, View x);

/* Orders parameters as tape_start wants them. */
void tape_sort(Learned *learned, size_t n_learned);

/* A place on the tape. The zeroed one is its beginning. */
typedef struct {
    Node *last;
} TapeMark;
TapeMark tape_mark(const Run *run);

/*
 * Passes the gradients of everything recorded since `mark` on to what it was computed from, and
 * drops those records. So a stretch can be computed, differentiated and released by itself, and a
 * derivative may do that too.
 */
void tape_backward(Run *run, TapeMark mark);

/* Stops recording until tape_resume gets the result. Both accept a run with no tape. */
Tape *tape_pause(Run *run);
void tape_resume(Run *run, Tape *tape);

/* x as a constant: no gradient flows back through it. */
static inline View tape_detach(View x) {
    x.node = NULL;
    return x;
}

/* The rest is for operations. */

/*
 * Adds to the gradients of an operation's inputs and parameters, given `dy`, that of its result.
 * It may overwrite dy. The scratch that it takes, and what it records, are dropped afterwards.
 */
typedef void Derivative(Run *run, void *saved, View dy);

/* Returns y, recorded if there is a tape, with a copy of the `size` bytes at `saved`. */
View tape_record(Run *run, View y, Derivative *derivative, const void *saved, size_t size);

/* Adds `part` to the gradient of x, unless x is a constant. */
void tape_add(Run *run, View x, View part);

/* Uninitialised room for a part of x's gradient. Empty if x is a constant. */
View tape_room(Run *run, View x);

/* As tape_add, but gives up `part`, a room or a derivative's dy, and so seldom has to copy it. */
void tape_give(Run *run, View x, View part);

/* Where the gradient of the parameter stored at `values` is summed; NULL if it is not learned. */
float *tape_learned(const Run *run, const void *values);
