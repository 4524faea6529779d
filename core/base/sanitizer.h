/* For allocators and stacks of our own, which would hide faults from the sanitizers, or fake some.
 */
#pragma once

#include <stddef.h>

/* clang has this, and gcc lacks it. */
#ifndef __has_feature
#define __has_feature(feature) 0 /* NOLINT(bugprone-reserved-identifier) */
#endif

#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#include <sanitizer/asan_interface.h>
#define WITH_ASAN(statement) statement
enum { IS_SANITIZED = 1 };
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)0)
#define WITH_ASAN(statement)
enum { IS_SANITIZED = 0 };
#endif

#if defined(__SANITIZE_THREAD__) || __has_feature(thread_sanitizer)
#include <sanitizer/tsan_interface.h>
#define WITH_TSAN(statement) statement
#else
#define WITH_TSAN(statement)
#endif

/* What they know of a stack. That of a thread starts as zeros, and is learned on leaving it. */
typedef struct {
    const void *bottom;
    size_t size;
    void *asan_frames, *tsan_fiber;
} SanitizedStack;

static inline SanitizedStack sanitizer_add_stack(const void *bottom, size_t size) {
    SanitizedStack stack = {bottom, size};
    WITH_TSAN(stack.tsan_fiber = __tsan_create_fiber(0));
    return stack;
}

static inline void sanitizer_remove_stack(const SanitizedStack *stack) {
    (void)stack;
    ASAN_UNPOISON_MEMORY_REGION(stack->bottom, stack->size);
    WITH_TSAN(__tsan_destroy_fiber(stack->tsan_fiber));
}

/* Just before a switch. Inlined, since ThreadSanitizer would see it return on the other stack. */
static inline __attribute__((always_inline)) void sanitizer_leave_stack(SanitizedStack *own,
                                                                        SanitizedStack *other) {
    (void)own, (void)other;
    WITH_ASAN(__sanitizer_start_switch_fiber(&own->asan_frames, other->bottom, other->size));
    WITH_TSAN(own->tsan_fiber = __tsan_get_current_fiber());
    WITH_TSAN(__tsan_switch_to_fiber(other->tsan_fiber, 0));
}

/* Just after one. */
static inline void sanitizer_enter_stack(SanitizedStack *own, SanitizedStack *other) {
    (void)own, (void)other;
    WITH_ASAN(__sanitizer_finish_switch_fiber(own->asan_frames, &other->bottom, &other->size));
}
