/* int8 for AVX2, where a lane holds two 16-bit sums: ../int8.h says why those are enough. */
#ifdef __x86_64__

#include "core/kernels/int8.h"

#include "core/base/size.h"
#include "core/kernels/avx2/vec.h"
#include "core/kernels/simd/common.h"

#define DOTS SIMD
#define DOTS_INLINE SIMD_INLINE

typedef uint16_t Dots __attribute__((vector_size(sizeof(Vec))));

DOTS_INLINE Dots dots_start(const InputBlock *block) {
    return (Dots)bits_load_one(block->half_starts);
}

DOTS_INLINE Dots dots_add(Dots dots, Bits weights, Bits inputs) {
    dots += (Dots)_mm256_maddubs_epi16((__m256i)weights, (__m256i)inputs);
    /* Keeps gcc from putting the additions off, and their terms on the stack. */
    __asm__("" : "+x"(dots));
    return dots;
}

DOTS_INLINE Bits dots_total(Dots dots) {
    return (Bits)_mm256_madd_epi16((__m256i)dots, _mm256_set1_epi16(1));
}

#include "core/kernels/simd/int8.h"

SIMD_INLINE void choose_scale(const float x[BLOCK], InputBlock *block) {
    Vec a = vec_load(x), b = vec_load(x + 8), c = vec_load(x + 16), d = vec_load(x + 24);
    Vec pairs = vec_max(vec_abs(a) + vec_abs(b), vec_abs(c) + vec_abs(d));
    block->scale = input_scale(vec_sum(a * a + b * b), vec_sum(c * c + d * d), vec_largest(pairs));
}

SIMD_INLINE void round_block(const float x[BLOCK], InputBlock *block) {
    Vec a = vec_load(x), b = vec_load(x + 8), c = vec_load(x + 16), d = vec_load(x + 24);
    Vec factor = vec_set(1 / block->scale);
    /* Packing gives four of a, of b, of c and of d in each half, which are then transposed. */
    __m256i bytes = _mm256_packs_epi16(
        _mm256_packs_epi32(_mm256_cvtps_epi32(a * factor), _mm256_cvtps_epi32(b * factor)),
        _mm256_packs_epi32(_mm256_cvtps_epi32(c * factor), _mm256_cvtps_epi32(d * factor)));
    const __m128i order = _mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    bytes = _mm256_shuffle_epi8(bytes, _mm256_broadcastsi128_si256(order));
    vec_store(block->quads, (Vec)bytes);

    __m256i by_quad = _mm256_maddubs_epi16(_mm256_set1_epi8(1), bytes);
    __m128i sums =
        _mm_add_epi16(_mm256_castsi256_si128(by_quad), _mm256_extracti128_si256(by_quad, 1));
    sums = _mm_add_epi16(sums, _mm_srli_si128(sums, 8));
    int32_t both = _mm_cvtsi128_si32(_mm_add_epi16(sums, _mm_srli_si128(sums, 4)));
    input_set_starts(block, (int16_t)both, both >> 16);
}

SIMD static void quantize(const float *x, size_t n, void *quantized) {
    InputBlock *blocks = quantized;
    size_t n_whole = n / BLOCK;
    /* In two loops, each short enough that the processor overlaps several blocks. */
    for (size_t b = 0; b < n_whole; b++)
        choose_scale(x + b * BLOCK, &blocks[b]);
    for (size_t b = 0; b < n_whole; b++)
        round_block(x + b * BLOCK, &blocks[b]);
    if (n % BLOCK > 0) {
        float padded[BLOCK] = {0};
        memcpy(padded, x + n_whole * BLOCK, n % BLOCK * sizeof *x);
        choose_scale(padded, &blocks[n_whole]);
        round_block(padded, &blocks[n_whole]);
    }
}

void avx2_install_int8(Kernels *table) {
    table->quantize = quantize;
    table->int8 = &INT8_PANELS;
}

#endif
