/*
 * A function that can stop half-way, and go on later on any thread. It has a stack of its own, so
 * code that runs on one is written as if it never stopped. It must not stop while it holds a lock,
 * nor use a thread's own variables.
 */
#pragma once

#include <stdbool.h>

typedef struct Fiber Fiber;
typedef void FiberTask(void *context);

Fiber *fiber_create(void);     /* NULL if there is no memory */
void fiber_free(Fiber *fiber); /* accepts NULL */

/* Gives it a task, which the next fiber_resume begins. Any earlier one has ended. */
void fiber_assign(Fiber *fiber, FiberTask *task, void *context);
bool fiber_has_task(const Fiber *fiber);

/* Runs the task until it yields, and returns its message; or until it ends, and returns NULL. */
void *fiber_resume(Fiber *fiber);

/* For the task to call. It returns once the fiber is resumed. */
void fiber_yield(Fiber *fiber, void *message);
