/*
 * Arithmetic on sizes that come from requests and files. It saturates at SIZE_MAX, which every
 * limit refuses, so a chain of products needs one check, at the end.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

static inline size_t size_add(size_t a, size_t b) {
    size_t sum;
    return __builtin_add_overflow(a, b, &sum) ? SIZE_MAX : sum;
}

static inline size_t size_mul(size_t a, size_t b) {
    size_t product;
    return __builtin_mul_overflow(a, b, &product) ? SIZE_MAX : product;
}

static inline size_t size_min(size_t a, size_t b) {
    return a < b ? a : b;
}

static inline size_t size_max(size_t a, size_t b) {
    return a > b ? a : b;
}

/* a / b, rounded up. */
static inline size_t size_div_up(size_t a, size_t b) {
    return a / b + (a % b != 0);
}

/* The least multiple of `step` that is at least `a`. */
static inline size_t size_round_up(size_t a, size_t step) {
    return size_mul(size_div_up(a, step), step);
}
