/*
 * PyTorch's CPU random numbers: a seed here gives what `torch.manual_seed` gives there. So a user
 * can build the same seeded model in PyTorch, and the tests have an independent reference for it.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { RANDOM_STATE_SIZE = 624 };

/* 32-bit MT19937. */
typedef struct {
    uint32_t state[RANDOM_STATE_SIZE];
    size_t next;
    bool has_spare; /* normals drawn one at a time come in pairs */
    double spare;
} Random;

void random_seed(Random *random, uint32_t seed);
uint32_t random_bits(Random *random);

/* In [0, 1), from the low 24 bits of one draw. */
float random_uniform(Random *random);

/* As `tensor.uniform_(-bound, bound)`. */
void random_fill_uniform(Random *random, float *values, size_t count, float bound);

/* As `tensor.normal_()`. */
void random_fill_normal(Random *random, float *values, size_t count);

/*
 * For a caller that fills a long tensor in parts, to heed a deadline between them: how many of the
 * values that are left to fill next, so that they are those of a single call.
 */
size_t random_next_part(size_t n_left);
