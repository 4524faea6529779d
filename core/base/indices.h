/*
 * A request's choice among n layers, heads or positions. It is resolved at each use, since n may
 * differ by stack or by row.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Negative ones count from the end. With none, everything is chosen. */
typedef struct {
    const int64_t *items;
    size_t count;
} Indices;

/* How many are chosen out of n. */
static inline size_t indices_count(Indices indices, size_t n) {
    return indices.count ? indices.count : n;
}

/* The i-th choice out of n. */
static inline size_t indices_at(Indices indices, size_t i, size_t n) {
    if (!indices.count)
        return i;
    return (size_t)indices.items[i] + (indices.items[i] < 0 ? n : 0);
}

static inline bool indices_contain(Indices indices, size_t index, size_t n) {
    for (size_t i = 0; i < indices.count; i++)
        if (indices_at(indices, i, n) == index)
            return true;
    return !indices.count;
}
