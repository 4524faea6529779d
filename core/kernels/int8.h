/*
 * The int8 format. A product rounds both its operands to 8 bits, a block of 32 values at a time:
 *
 *     y = sum over blocks of (input's scale * weights' scale) * (integers . integers)
 *
 * Activations have outliers. With a scale for each block, one costs the precision of 31 neighbours
 * and not of a whole row, and no row depends on another. The integer sums are exact and the blocks
 * are added in order, so every instruction set gives the same bits.
 *
 * Processors multiply unsigned bytes by signed ones, four to a 32-bit lane. So a weight is stored
 * plus 128, and each sum starts from -128 times the sum of the inputs. Quad i of a block holds its
 * values i, i + 8, i + 16 and i + 24, which lets vectors quantise without shuffling.
 *
 * AVX2 has only 16 bits for the sum of each half of a block. Scales are chosen so that those do:
 *
 *   - It adds two products with saturation. The two inputs' magnitudes sum to at most
 *     INPUT_LIMIT + 1 once rounded, and 126 * 255 < 2^15.
 *   - It adds the rest with wrapping, so only the total must fit. Rounding lengthens a half by at
 *     most 2, and by Cauchy-Schwarz the total is within (INPUT_LIMIT + 2) * (WEIGHT_LIMIT + 2).
 *
 * That costs weights almost nothing, and inputs up to one bit, though none in a block that an
 * outlier rules. It saves a third of the instructions.
 */
#pragma once

#include "core/kernels/table.h"

enum {
    BLOCK = 32,
    QUADS = BLOCK / 4,
    WEIGHT_OFFSET = 128,
    INPUT_LIMIT = 125,  /* of the Euclidean length of a half, before rounding */
    WEIGHT_LIMIT = 255, /* the same */
};
_Static_assert((INPUT_LIMIT + 2) * (WEIGHT_LIMIT + 2) <= INT16_MAX, "a half's sum fits 16 bits");

/* No block is measured as smaller, so no scale is 0 and no square that counts underflows. */
#define LEAST_LENGTH 1e-15F

/* What kernels.quantize makes of a block of inputs. */
typedef struct {
    int8_t quads[QUADS][4];
    float scale;             /* NaN if a value is not finite, or its square is not */
    int32_t start;           /* -WEIGHT_OFFSET * the sum of the quads */
    uint16_t half_starts[2]; /* the same of each half, wrapped */
} InputBlock;

/* An input's scale, from the squared lengths of its halves and its largest pair of magnitudes. */
static inline float input_scale(float low, float high, float pair) {
    float length = sqrtf(low > high ? low : high);
    length = length > pair ? length : pair;
    length = length > LEAST_LENGTH ? length : LEAST_LENGTH;
    return low + high <= FLT_MAX ? length * (1.0F / INPUT_LIMIT) : NAN;
}

static inline void input_set_starts(InputBlock *block, int32_t low_sum, int32_t high_sum) {
    block->start = -WEIGHT_OFFSET * (low_sum + high_sum);
    block->half_starts[0] = (uint16_t)(-WEIGHT_OFFSET * low_sum);
    block->half_starts[1] = (uint16_t)(-WEIGHT_OFFSET * high_sum);
}

/*
 * Weights lie in panels of `width` outputs, block after block. A panel's block is bytes shaped
 * (QUADS, width, 4), and then `width` scales in bfloat16.
 */
enum { BLOCK_BYTES = BLOCK + sizeof(uint16_t) }; /* for each output */

/* One output's part of a panel's block. */
typedef struct {
    char *data; /* of the whole panel's block */
    size_t width, out;
    size_t n_values; /* fewer than BLOCK at the end of a row */
} WeightBlock;

void int8_store(const float *values, WeightBlock to);
void int8_load(WeightBlock from, float *values);
void int8_copy(WeightBlock from, WeightBlock to);
