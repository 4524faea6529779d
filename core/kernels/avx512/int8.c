/* int8 for AVX-512. Without VNNI, a lane holds two 16-bit sums as it does for AVX2. */
#ifdef __x86_64__

#include "core/kernels/int8.h"

#include "core/base/size.h"
#include "core/kernels/avx512/vec.h"
#include "core/kernels/simd/common.h"

#define DOTS SIMD
#define DOTS_INLINE SIMD_INLINE

typedef uint16_t Dots __attribute__((vector_size(sizeof(Vec))));

DOTS_INLINE Dots dots_start(const InputBlock *block) {
    return (Dots)bits_load_one(block->half_starts);
}

DOTS_INLINE Dots dots_add(Dots dots, Bits weights, Bits inputs) {
    dots += (Dots)_mm512_maddubs_epi16((__m512i)weights, (__m512i)inputs);
#ifndef SIMDE_VERSION
    __asm__("" : "+v"(dots)); /* for the reason that avx2/int8.c gives */
#endif
    return dots;
}

DOTS_INLINE Bits dots_total(Dots dots) {
    return (Bits)_mm512_madd_epi16((__m512i)dots, _mm512_set1_epi16(1));
}

#include "core/kernels/simd/int8.h"

/* Blocks are quantised in groups, so that one vector holds a number for each of their halves. */
enum { GROUP = LANES / 2 };

typedef struct {
    Vec first, second;
} Runs;

/* Cuts a and then b into runs of n lanes, and deals them out in turn. */
SIMD_INLINE Runs deal(Vec a, Vec b, int32_t n) {
    const Bits lanes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    Bits first = lanes + (lanes & -n);
    return (Runs){_mm512_permutex2var_ps(a, (__m512i)first, b),
                  _mm512_permutex2var_ps(a, (__m512i)(first + n), b)};
}

/* The sum or the largest of each half of each vector, in plain C's order. Uses them up. */
SIMD_INLINE Vec reduce_halves(Vec v[GROUP], bool is_sum) {
    UNROLLED
    for (size_t n = GROUP / 2; n > 0; n /= 2) {
        UNROLLED
        for (size_t i = 0; i < n; i++) {
            Runs runs = deal(v[2 * i], v[2 * i + 1], (int32_t)n);
            v[i] = is_sum ? runs.first + runs.second : vec_max(runs.first, runs.second);
        }
    }
    return v[0];
}

/* input_scale of block b, in lane b. */
SIMD_INLINE Vec choose_scales(const Runs blocks[GROUP]) {
    Vec squares[GROUP], pairs[GROUP];
    UNROLLED
    for (size_t b = 0; b < GROUP; b++) {
        squares[b] = blocks[b].first * blocks[b].first + blocks[b].second * blocks[b].second;
        pairs[b] = vec_abs(blocks[b].first) + vec_abs(blocks[b].second);
    }
    Vec square = reduce_halves(squares, true), pair = reduce_halves(pairs, false);
    Runs by_half = deal(square, square, 1), pair_by_half = deal(pair, pair, 1);
    Vec length = vec_sqrt(vec_max(by_half.first, by_half.second));
    length = vec_max(length, vec_max(pair_by_half.first, pair_by_half.second));
    length = vec_max(length, vec_set(LEAST_LENGTH));
    return vec_select(by_half.first + by_half.second <= FLT_MAX, length * (1.0F / INPUT_LIMIT),
                      vec_set(NAN));
}

/* The low `n_bits` of each first lane, and above them those of the second. */
SIMD_INLINE Vec join(Runs runs, int32_t n_bits) {
    int32_t low = (1 << n_bits) - 1;
    return (Vec)(((Bits)runs.first & low) | (Bits)runs.second << n_bits);
}

SIMD_INLINE void quantize_group(const float *x, size_t n, InputBlock *quantized) {
    Runs blocks[GROUP]; /* values 0 to 7 of each half, and values 8 to 15 */
    UNROLLED
    for (size_t b = 0, i = 0; b < GROUP; b++, i += BLOCK) {
        Vec low = i < n ? vec_load_upto(x + i, n - i, 0) : vec_set(0);
        Vec high = i + LANES < n ? vec_load_upto(x + i + LANES, n - i - LANES, 0) : vec_set(0);
        blocks[b] = deal(low, high, QUADS);
    }
    Vec scales = choose_scales(blocks), factors = 1 / scales, pairs[GROUP], sums[GROUP];
    UNROLLED
    for (size_t b = 0; b < GROUP; b++) {
        Runs rounded = {blocks[b].first * factors[b] + ROUNDER,
                        blocks[b].second * factors[b] + ROUNDER};
        pairs[b] = join(rounded, 8);
        sums[b] = (rounded.first - ROUNDER) + (rounded.second - ROUNDER);
    }
    Vec quads[GROUP / 2];
    UNROLLED
    for (size_t b = 0; b < GROUP; b += 2)
        quads[b / 2] = join(deal(pairs[b], pairs[b + 1], QUADS), 16);
    Bits totals = __builtin_convertvector(reduce_halves(sums, true), Bits);
    for (size_t b = 0; b * BLOCK < n; b++) {
        memcpy(quantized[b].quads, (char *)quads + b * BLOCK, BLOCK);
        quantized[b].scale = scales[b];
        input_set_starts(&quantized[b], (int16_t)totals[2 * b], (int16_t)totals[2 * b + 1]);
    }
}

SIMD static void quantize(const float *x, size_t n, void *quantized) {
    enum { SIZE = GROUP * BLOCK };
    InputBlock *blocks = quantized;
    for (; n >= SIZE; n -= SIZE, x += SIZE, blocks += GROUP)
        quantize_group(x, SIZE, blocks);
    if (n > 0)
        quantize_group(x, n, blocks);
}

void avx512_install_int8(Kernels *table) {
    table->quantize = quantize;
    table->int8 = &INT8_PANELS;
}

#endif
