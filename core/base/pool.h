/*
 * The threads that compute, shared by all requests.
 *
 * A pool of width N has N seats and N - 1 workers. A thread that computes for long takes a seat,
 * and workers fill in for the seats that are empty. So one request alone uses every core, N
 * requests use one each with no hand-offs, and no more than N threads are ever busy for long.
 *
 * A NULL pool has width 1: everything runs on the caller.
 */
#pragma once

#include <stddef.h>

#include "core/base/error.h"

typedef struct Pool Pool;

/* `worker` is below the pool's width, and no two threads share one within a call of pool_for. */
typedef void PoolTask(void *context, size_t task, size_t worker);

Pool *pool_create(size_t width, Error *error);
void pool_free(Pool *pool);
size_t pool_width(const Pool *pool);

/*
 * Runs tasks 0 to n_tasks - 1, handed out in order, and returns when all are done. The caller
 * works too. How many threads join depends on the load, so results must not depend on `worker`.
 */
void pool_for(Pool *pool, size_t n_tasks, PoolTask *task, void *context);

/* Seats are given first come, first served. core/base/run.c decides when to take one. */
void pool_take_seat(Pool *pool);
void pool_leave_seat(Pool *pool);
