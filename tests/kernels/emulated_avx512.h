/*
 * Included ahead of each file of core/kernels/avx512, so that it runs on a processor with AVX2
 * alone. SIMDe stands in for the intrinsics. Those that its release 0.7 lacks follow, lane by lane.
 */
#pragma once

#include <immintrin.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#define AVX512_TARGET(more)
#define AVX512_HAS(feature) (!getenv("WITHOUT_VNNI") || strcmp(feature, "avx512vnni") != 0)

typedef union {
    simde__m512 floats;
    simde__m512i integers;
    __m256 float_halves[2];
    uint32_t words[16];
} Lanes;

typedef union {
    __m256i all;
    __m128i halves[2];
    uint16_t words[16];
} ShortLanes;

static inline simde__m512 emulated_load(simde__m512 rest, uint16_t mask, const float *from) {
    for (int i = 0; i < 16; i++)
        if (mask >> i & 1)
            rest[i] = from[i];
    return rest;
}

static inline void emulated_store(float *to, uint16_t mask, simde__m512 v) {
    for (int i = 0; i < 16; i++)
        if (mask >> i & 1)
            to[i] = v[i];
}

static inline float emulated_sum(simde__m512 v) {
    for (int n = 8; n > 0; n /= 2)
        for (int i = 0; i < n; i++)
            v[i] += v[n + i];
    return v[0];
}

static inline float emulated_max(simde__m512 v) {
    for (int i = 1; i < 16; i++)
        v[0] = v[0] > v[i] ? v[0] : v[i];
    return v[0];
}

static inline simde__m512 emulated_widen_f16(__m256i v) {
    ShortLanes in = {v};
    Lanes out = {.float_halves = {_mm256_cvtph_ps(in.halves[0]), _mm256_cvtph_ps(in.halves[1])}};
    return out.floats;
}

static inline __m256i emulated_narrow_f16(simde__m512 v) {
    Lanes in = {v};
    ShortLanes out = {.halves = {_mm256_cvtps_ph(in.float_halves[0], _MM_FROUND_TO_NEAREST_INT),
                                 _mm256_cvtps_ph(in.float_halves[1], _MM_FROUND_TO_NEAREST_INT)}};
    return out.all;
}

static inline simde__m512i emulated_widen(__m256i v) {
    ShortLanes in = {v};
    Lanes out;
    for (int i = 0; i < 16; i++)
        out.words[i] = in.words[i];
    return out.integers;
}

static inline __m256i emulated_narrow(simde__m512i v) {
    Lanes in = {.integers = v};
    ShortLanes out;
    for (int i = 0; i < 16; i++)
        out.words[i] = (uint16_t)in.words[i];
    return out.all;
}

#undef _mm512_madd_epi16 /* that release gives it two more parameters */
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#undef _mm512_mask_loadu_ps
#undef _mm512_mask_storeu_ps
#undef _mm512_reduce_add_ps
#undef _mm512_reduce_max_ps
#undef _mm512_cvtph_ps
#undef _mm512_maskz_cvtps_ph
#undef _mm512_cvtepu16_epi32
#undef _mm512_cvtepi32_epi16
#define _mm512_mask_loadu_ps emulated_load
#define _mm512_mask_storeu_ps emulated_store
#define _mm512_reduce_add_ps emulated_sum
#define _mm512_reduce_max_ps emulated_max
#define _mm512_cvtph_ps emulated_widen_f16
#define _mm512_maskz_cvtps_ph(all, v, to_nearest) emulated_narrow_f16(v)
#define _mm512_cvtepu16_epi32 emulated_widen
#define _mm512_cvtepi32_epi16 emulated_narrow
