/*
 * The operations that simd/ is written in, for x86-64 with AVX2, FMA and F16C. Only functions
 * marked SIMD are compiled for those, so the same program starts on any x86-64.
 */
#pragma once

#include <immintrin.h>

#include "core/kernels/table.h"

#define SIMD __attribute__((target("avx2,fma,f16c")))
#define SIMD_INLINE static inline __attribute__((always_inline)) SIMD

enum { LANES = 8 };
typedef float Vec __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t Bits __attribute__((vector_size(sizeof(Vec))));

SIMD_INLINE Vec vec_set(float value) {
    return _mm256_set1_ps(value);
}

SIMD_INLINE Vec vec_fma(Vec a, Vec b, Vec c) {
    return _mm256_fmadd_ps(a, b, c);
}

SIMD_INLINE Vec vec_max(Vec a, Vec b) {
    return _mm256_max_ps(a, b);
}

SIMD_INLINE Vec vec_sqrt(Vec v) {
    return _mm256_sqrt_ps(v);
}

SIMD_INLINE Vec vec_select(Bits mask, Vec if_set, Vec if_clear) {
    return _mm256_blendv_ps(if_clear, if_set, (Vec)mask);
}

SIMD_INLINE float vec_sum(Vec v) {
    __m128 half = _mm256_castps256_ps128(v) + _mm256_extractf128_ps(v, 1);
    half += _mm_movehl_ps(half, half);
    return half[0] + half[1];
}

SIMD_INLINE float vec_largest(Vec v) {
    __m128 half = _mm_max_ps(_mm256_castps256_ps128(v), _mm256_extractf128_ps(v, 1));
    half = _mm_max_ps(half, _mm_movehl_ps(half, half));
    return _mm_max_ss(half, _mm_movehdup_ps(half))[0];
}

SIMD_INLINE Vec vec_load(const void *from) {
    return _mm256_loadu_ps(from);
}

SIMD_INLINE void vec_store(void *to, Vec v) {
    _mm256_storeu_ps(to, v);
}

SIMD_INLINE Bits first_lanes(size_t n) {
    return (Bits){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)n;
}

SIMD_INLINE Vec vec_load_part(const float *from, size_t n, float fill) {
    Bits mask = first_lanes(n);
    return vec_select(mask, _mm256_maskload_ps(from, (__m256i)mask), vec_set(fill));
}

SIMD_INLINE void vec_store_part(float *to, size_t n, Vec v) {
    _mm256_maskstore_ps(to, (__m256i)first_lanes(n), v);
}

SIMD_INLINE Vec vec_load_f16(const void *from) {
    return _mm256_cvtph_ps(_mm_loadu_si128(from));
}

SIMD_INLINE void vec_store_f16(void *to, Vec v) {
    _mm_storeu_si128(to, _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}

/* One shuffle, where widening and shifting would take two turns from the multipliers. */
SIMD_INLINE Vec vec_load_bf16(const void *from) {
    const __m256i order =
        _mm256_setr_epi8(-1, -1, 0, 1, -1, -1, 2, 3, -1, -1, 4, 5, -1, -1, 6, 7, -1, -1, 8, 9, -1,
                         -1, 10, 11, -1, -1, 12, 13, -1, -1, 14, 15);
    return (Vec)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128(from)), order);
}

SIMD_INLINE Bits vec_load_u16(const void *from) {
    return (Bits)_mm256_cvtepu16_epi32(_mm_loadu_si128(from));
}

SIMD_INLINE void vec_store_u16(void *to, Bits bits) {
    __m256i v = (__m256i)bits;
    _mm_storeu_si128(to,
                     _mm_packus_epi32(_mm256_castsi256_si128(v), _mm256_extracti128_si256(v, 1)));
}

/* Transposes the 4 x 4 blocks in the low halves of four vectors, and those in the high halves. */
SIMD_INLINE void transpose_halves(Vec v[4]) {
    Vec low01 = _mm256_unpacklo_ps(v[0], v[1]), high01 = _mm256_unpackhi_ps(v[0], v[1]);
    Vec low23 = _mm256_unpacklo_ps(v[2], v[3]), high23 = _mm256_unpackhi_ps(v[2], v[3]);
    v[0] = _mm256_shuffle_ps(low01, low23, 0x44);
    v[1] = _mm256_shuffle_ps(low01, low23, 0xEE);
    v[2] = _mm256_shuffle_ps(high01, high23, 0x44);
    v[3] = _mm256_shuffle_ps(high01, high23, 0xEE);
}

SIMD_INLINE void exchange_halves(Vec *a, Vec *b) {
    Vec lows = _mm256_permute2f128_ps(*a, *b, 0x20);
    *b = _mm256_permute2f128_ps(*a, *b, 0x31);
    *a = lows;
}

SIMD_INLINE void vec_transpose(Vec v[LANES]) {
    exchange_halves(&v[0], &v[4]);
    exchange_halves(&v[1], &v[5]);
    exchange_halves(&v[2], &v[6]);
    exchange_halves(&v[3], &v[7]);
    transpose_halves(v);
    transpose_halves(v + 4);
}

/* Loads rows that are `step` bytes apart. Loading by halves saves a third of the shuffles. */
SIMD_INLINE void vec_load_transposed(const void *from, size_t step, Vec v[LANES]) {
    const char *row = from;
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++, row += step) {
        const __m128i_u *low = (const __m128i_u *)row, *high = (const __m128i_u *)(row + 4 * step);
        v[i] = (Vec)_mm256_loadu2_m128i(high, low);
        v[i + 4] = (Vec)_mm256_loadu2_m128i(high + 1, low + 1);
    }
    transpose_halves(v);
    transpose_halves(v + 4);
}

/* These override the slots that digits.c and int8.c have code for. */
void avx2_install_digits(Kernels *table);
void avx2_install_int8(Kernels *table);
