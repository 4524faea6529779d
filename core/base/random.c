#include "core/base/random.h"

#include <math.h>

void random_seed(Random *random, uint32_t seed) {
    random->state[0] = seed;
    for (uint32_t i = 1; i < RANDOM_STATE_SIZE; i++)
        random->state[i] = 1812433253U * (random->state[i - 1] ^ random->state[i - 1] >> 30) + i;
    random->next = RANDOM_STATE_SIZE;
    random->has_spare = false;
}

static void twist(Random *random) {
    enum { N = RANDOM_STATE_SIZE, M = 397 };
    uint32_t *state = random->state;
    for (size_t i = 0; i < N; i++) {
        uint32_t joined = (state[i] & 0x80000000U) | (state[i + 1 < N ? i + 1 : 0] & 0x7fffffffU);
        state[i] = state[i + M < N ? i + M : i + M - N] ^ joined >> 1 ^ (joined & 1) * 0x9908b0dfU;
    }
    random->next = 0;
}

uint32_t random_bits(Random *random) {
    if (random->next == RANDOM_STATE_SIZE)
        twist(random);
    uint32_t bits = random->state[random->next++];
    bits ^= bits >> 11;
    bits ^= bits << 7 & 0x9d2c5680U;
    bits ^= bits << 15 & 0xefc60000U;
    return bits ^ bits >> 18;
}

float random_uniform(Random *random) {
    return (float)(random_bits(random) & 0xffffff) * 0x1p-24F;
}

void random_fill_uniform(Random *random, float *values, size_t count, float bound) {
    for (size_t i = 0; i < count; i++)
        values[i] = (2 * random_uniform(random) - 1) * bound;
}

enum { BLOCK = 16 };

/* Box-Muller, pairing value j with j + 8 as PyTorch's vector code does. */
static void draw_normal_block(Random *random, float block[BLOCK]) {
    for (size_t j = 0; j < BLOCK; j++)
        block[j] = random_uniform(random);
    for (size_t j = 0; j < BLOCK / 2; j++) {
        float radius = sqrtf(-2 * logf(1 - block[j]));
        float angle = (float)(2 * M_PI) * block[j + BLOCK / 2];
        block[j] = radius * cosf(angle);
        block[j + BLOCK / 2] = radius * sinf(angle);
    }
}

/* In [0, 1), from the low 53 bits of two draws. */
static double draw_double(Random *random) {
    uint64_t high = random_bits(random) & 0x1fffff;
    return (double)(high << 32 | random_bits(random)) * 0x1p-53;
}

/* For less than a block, PyTorch takes another path: Box-Muller in double precision. */
static double draw_normal(Random *random) {
    random->has_spare = !random->has_spare;
    if (!random->has_spare)
        return random->spare;
    double angle = 2 * M_PI * draw_double(random);
    double radius = sqrt(-2 * log1p(-draw_double(random)));
    random->spare = radius * sin(angle);
    return radius * cos(angle);
}

void random_fill_normal(Random *random, float *values, size_t count) {
    for (size_t i = 0; count < BLOCK && i < count; i++)
        values[i] = (float)draw_normal(random);
    for (size_t i = 0; i + BLOCK <= count; i += BLOCK)
        draw_normal_block(random, values + i);
    if (count < BLOCK || count % BLOCK == 0)
        return;
    /* PyTorch has drawn uniforms for the odd tail. It drops them and redoes a whole block. */
    for (size_t i = 0; i < count % BLOCK; i++)
        random_bits(random);
    draw_normal_block(random, values + count - BLOCK);
}

/* Whole blocks, and the last part takes the rest, so that it is never less than a block. */
size_t random_next_part(size_t n_left) {
    enum { PART = 16384 * BLOCK };
    return n_left < 2 * PART ? n_left : PART;
}
