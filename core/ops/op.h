/*
 * What all operations share.
 *
 * An operation takes a Run and Views, leaves its inputs as they are, and returns a new View in
 * run->scratch. After an error it does nothing and returns an empty View, so callers chain
 * operations freely and look at the Run once. Each has its derivative beside it: see tape.h.
 */
#pragma once

#include "core/base/run.h"
#include "core/base/view.h"

/* An uninitialised result; empty on failure. Every activation is allocated here. */
View op_result(Run *run, size_t n_rows, size_t n_cols);

/*
 * Moves `result` into the older `home`, frees the scratch since `mark`, and returns `home`. A tape
 * still needs all of that, so under one it just returns `result`.
 */
View op_carry(Run *run, ArenaMark mark, View result, View home);

/* These write in place, unseen by a tape. Two views have one shape. */
void op_copy(Run *run, View from, View to);
void op_add_to(Run *run, View part, View sum);
void op_clear(Run *run, View x);

/*
 * Runs tasks of about `cost` multiply-adds each: on the caller alone if they are too little to
 * share, else on the pool, in rounds between which the run may yield or end.
 */
void op_parallel(Run *run, size_t n_tasks, size_t cost, PoolTask *task, void *context);

/* The same for light work on each row of a View, which costs about `cost`. */
typedef void RowTask(void *context, size_t row);
void op_each_row(Run *run, size_t n_rows, size_t cost, RowTask *task, void *context);
