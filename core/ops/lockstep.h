/*
 * Passes that go through one model side by side, and read its weights once between them.
 *
 * With few rows, a product's time goes into fetching the weights, so eight rows cost little more
 * than one. Each pass is the ordinary one, on a fiber, with its own Run, hooks and cache. It stops
 * whenever it comes to a product. Once all have, the inputs of each matrix are stacked, multiplied
 * and handed back. All else, attention and edits included, each pass does by itself, so none can
 * see another's rows or suffer its errors; and a row's product has the same bits in any stack.
 */
#pragma once

#include "core/base/fiber.h"
#include "core/ops/linear.h"

/* One pass among the others. */
typedef struct {
    Run *run;
    Fiber *fiber;            /* that has the pass as its task */
    double seconds;          /* that it may yet keep the others waiting with work of its own */
    struct Product *product; /* at which it stands */
} Lane;

/*
 * Takes each lane to its next product, and computes those that several have come to, with the time
 * and memory of `shared`. A lane is left with no product if its pass has ended, or its seconds.
 */
void lockstep_advance(Run *shared, Lane *const *lanes, size_t n_lanes);

/*
 * For op_linear: stops the pass, and returns x W^T + b, which lasts until the run's next operation.
 * If that is empty, the run is in no lane or had no company, and must compute it by itself.
 */
View lockstep_multiply(Run *run, const Linear *linear, View x);
