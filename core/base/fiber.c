#include "core/base/fiber.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "core/base/sanitizer.h"
#include "core/base/size.h"

/* Only the pages that are used take memory. An overflow runs into the guard, below the stack. */
#define STACK_SIZE MIB
#define GUARD_SIZE MIB

/* One side of a switch. */
typedef struct {
    ucontext_t registers;
    SanitizedStack stack;
} Context;

struct Fiber {
    Context own, caller;
    char *memory;
    FiberTask *task; /* NULL once it has ended */
    void *context, *message;
};

/* makecontext passes no pointers, so a fiber finds itself here when it first runs. */
static _Thread_local Fiber *resumed;

static void switch_to(Context *from, Context *to) {
    sanitizer_leave_stack(&from->stack, &to->stack);
    swapcontext(&from->registers, &to->registers);
    sanitizer_enter_stack(&from->stack, &to->stack);
}

_Noreturn static void run_tasks(void) {
    Fiber *fiber = resumed;
    sanitizer_enter_stack(&fiber->own.stack, &fiber->caller.stack);
    for (;;) {
        fiber->task(fiber->context); /* NOLINT(clang-analyzer-core.*): set while it was away */
        fiber->task = NULL;
        fiber_yield(fiber, NULL);
    }
}

static void point_at_start(ucontext_t *registers, char *stack) {
    getcontext(registers);
    registers->uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_SIZE};
    makecontext(registers, run_tasks, 0);
    /* Or AddressSanitizer would forget what it knows of this stack at every switch to it. */
    registers->uc_stack = (stack_t){0};
}

Fiber *fiber_create(void) {
    Fiber *fiber = calloc(1, sizeof *fiber);
    if (!fiber)
        return NULL;
    fiber->memory = mmap(NULL, GUARD_SIZE + STACK_SIZE, PROT_NONE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (fiber->memory == MAP_FAILED) {
        free(fiber);
        return NULL;
    }
    char *stack = fiber->memory + GUARD_SIZE;
    fiber->own.stack = sanitizer_add_stack(stack, STACK_SIZE);
    if (mprotect(stack, STACK_SIZE, PROT_READ | PROT_WRITE) != 0) {
        fiber_free(fiber);
        return NULL;
    }
    point_at_start(&fiber->own.registers, stack);
    return fiber;
}

void fiber_free(Fiber *fiber) {
    if (!fiber)
        return;
    sanitizer_remove_stack(&fiber->own.stack);
    munmap(fiber->memory, GUARD_SIZE + STACK_SIZE);
    free(fiber);
}

void fiber_assign(Fiber *fiber, FiberTask *task, void *context) {
    assert(!fiber->task);
    fiber->task = task;
    fiber->context = context;
}

bool fiber_has_task(const Fiber *fiber) {
    return fiber->task != NULL;
}

void *fiber_resume(Fiber *fiber) {
    resumed = fiber;
    switch_to(&fiber->caller, &fiber->own);
    return fiber->message;
}

void fiber_yield(Fiber *fiber, void *message) {
    fiber->message = message;
    switch_to(&fiber->own, &fiber->caller);
}
