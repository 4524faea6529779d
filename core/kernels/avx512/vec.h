/*
 * The operations that simd/ is written in, for x86-64 with AVX-512: twice AVX2's width, and twice
 * its registers.
 */
#pragma once

#include <immintrin.h>

#include "core/kernels/table.h"

/* `make test-avx512` defines both otherwise, to run this folder on a processor with AVX2 alone. */
#ifndef AVX512_TARGET
#define AVX512_TARGET(more) __attribute__((target("avx512f,avx512dq,avx512bw,avx512vl,fma" more)))
#define AVX512_HAS(feature) __builtin_cpu_supports(feature)
#endif

#define SIMD AVX512_TARGET("")
#define SIMD_INLINE static inline __attribute__((always_inline)) SIMD

enum { LANES = 16 };
typedef float Vec __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t Bits __attribute__((vector_size(sizeof(Vec))));

SIMD_INLINE Vec vec_set(float value) {
    return _mm512_set1_ps(value);
}

SIMD_INLINE Vec vec_fma(Vec a, Vec b, Vec c) {
    return _mm512_fmadd_ps(a, b, c);
}

SIMD_INLINE Vec vec_max(Vec a, Vec b) {
    return _mm512_max_ps(a, b);
}

SIMD_INLINE Vec vec_sqrt(Vec v) {
    return _mm512_sqrt_ps(v);
}

SIMD_INLINE Vec vec_select(Bits mask, Vec if_set, Vec if_clear) {
    return (Vec)((mask & (Bits)if_set) | (~mask & (Bits)if_clear));
}

SIMD_INLINE float vec_sum(Vec v) {
    return _mm512_reduce_add_ps(v);
}

SIMD_INLINE float vec_largest(Vec v) {
    return _mm512_reduce_max_ps(v);
}

SIMD_INLINE Vec vec_load(const void *from) {
    return _mm512_loadu_ps(from);
}

SIMD_INLINE void vec_store(void *to, Vec v) {
    _mm512_storeu_ps(to, v);
}

SIMD_INLINE __mmask16 first_lanes(size_t n) {
    return (__mmask16)((1U << n) - 1);
}

SIMD_INLINE Vec vec_load_part(const float *from, size_t n, float fill) {
    return _mm512_mask_loadu_ps(vec_set(fill), first_lanes(n), from);
}

SIMD_INLINE void vec_store_part(float *to, size_t n, Vec v) {
    _mm512_mask_storeu_ps(to, first_lanes(n), v);
}

SIMD_INLINE Vec vec_load_f16(const void *from) {
    return _mm512_cvtph_ps(_mm256_loadu_si256(from));
}

SIMD_INLINE void vec_store_f16(void *to, Vec v) {
    _mm256_storeu_si256(to, _mm512_maskz_cvtps_ph(UINT16_MAX, v, _MM_FROUND_TO_NEAREST_INT));
}

SIMD_INLINE Bits vec_load_u16(const void *from) {
    return (Bits)_mm512_cvtepu16_epi32(_mm256_loadu_si256(from));
}

SIMD_INLINE void vec_store_u16(void *to, Bits bits) {
    _mm256_storeu_si256(to, _mm512_cvtepi32_epi16((__m512i)bits));
}

SIMD_INLINE Vec vec_load_bf16(const void *from) {
    return (Vec)_mm512_slli_epi32((__m512i)vec_load_u16(from), 16);
}

/* Each round interleaves the first eight rows with the last eight. Four rounds transpose. */
SIMD_INLINE void vec_transpose(Vec v[LANES]) {
    const Bits low = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23}, high = low + 8;
#pragma GCC unroll 4
    for (size_t round = 0; round < 4; round++) {
        Vec mixed[LANES];
#pragma GCC unroll 8
        for (size_t i = 0; i < LANES / 2; i++) {
            mixed[2 * i] = _mm512_permutex2var_ps(v[i], (__m512i)low, v[LANES / 2 + i]);
            mixed[2 * i + 1] = _mm512_permutex2var_ps(v[i], (__m512i)high, v[LANES / 2 + i]);
        }
#pragma GCC unroll 16
        for (size_t i = 0; i < LANES; i++)
            v[i] = mixed[i];
    }
}

/* Loads rows that are `step` bytes apart. */
SIMD_INLINE void vec_load_transposed(const void *from, size_t step, Vec v[LANES]) {
#pragma GCC unroll 16
    for (size_t i = 0; i < LANES; i++)
        v[i] = vec_load((const char *)from + i * step);
    vec_transpose(v);
}

/* These override the slots that int8.c and vnni.c have code for. */
void avx512_install_int8(Kernels *table);
void avx512_install_vnni(Kernels *table);
