/*
 * Locality-sensitive hashing by angle: a vector is projected on n / 2 random directions, and its
 * bucket is the one of those and their opposites that it lies nearest to.
 */
#pragma once

#include "core/ops/op.h"
#include "core/variants/reformer/chunks.h"

enum {
    HASHING_MOST_FACTORS = 4,
    HASHING_MOST_BUCKETS = 1 << 20, /* so that a float holds any id exactly */
};

/* A product of even numbers, each hashed by itself: a x b buckets take (a + b) / 2 directions. */
typedef struct {
    size_t factors[HASHING_MOST_FACTORS]; /* those after the last are 0 */
} BucketCount;

typedef struct {
    size_t n_rounds;     /* at most CHUNKS_MOST_ROUNDS */
    BucketCount buckets; /* with no factor, a row has about two for each of its chunks */
    size_t most_whole;   /* a count that is chosen so is split in two factors above this */
    uint32_t seed;
} Hashing;

/* The product; SIZE_MAX on overflow. */
size_t hashing_count(BucketCount buckets);

/* n as two even factors, as near to each other as can be. If it has none, n itself. */
BucketCount hashing_split(size_t n);

/*
 * Each token's bucket in each round, (tokens, n_heads * n_rounds), from x, (tokens, n_heads * d).
 * Ids run from 0, and a token that `is_padding` (which may be NULL) gets the one after the last.
 * The directions are torch.randn(n_heads, d, n_rounds, directions) after torch.manual_seed(seed).
 * The result is a constant to the tape.
 */
View op_hash(Run *run, const Hashing *hashing, const Chunking *chunking, View x, size_t n_heads,
             const Layout *layout, const bool *is_padding);

/* Refuses buckets that an edit has left as anything but ids. `name` is the activation's. */
bool hashing_check(Run *run, View buckets, const char *name);
