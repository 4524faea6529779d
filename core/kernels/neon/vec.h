/* The operations that simd/ is written in, for AArch64. */
#pragma once

#include <arm_neon.h>
#include <stddef.h>
#include <stdint.h>

#define SIMD
#define SIMD_INLINE static inline __attribute__((always_inline))

enum { LANES = 4 };
typedef float32x4_t Vec;
typedef int32x4_t Bits;

SIMD_INLINE Vec vec_set(float value) {
    return vdupq_n_f32(value);
}

SIMD_INLINE Vec vec_fma(Vec a, Vec b, Vec c) {
    return vfmaq_f32(c, a, b);
}

SIMD_INLINE Vec vec_max(Vec a, Vec b) {
    return vmaxq_f32(a, b);
}

SIMD_INLINE Vec vec_sqrt(Vec v) {
    return vsqrtq_f32(v);
}

SIMD_INLINE Vec vec_select(Bits mask, Vec if_set, Vec if_clear) {
    return vbslq_f32((uint32x4_t)mask, if_set, if_clear);
}

SIMD_INLINE float vec_sum(Vec v) {
    return vaddvq_f32(v);
}

SIMD_INLINE float vec_largest(Vec v) {
    return vmaxvq_f32(v);
}

/* Memory is addressed as bytes, which have no alignment to break. */
SIMD_INLINE Vec vec_load(const void *from) {
    return (Vec)vld1q_u8(from);
}

SIMD_INLINE void vec_store(void *to, Vec v) {
    vst1q_u8(to, (uint8x16_t)v);
}

SIMD_INLINE Vec vec_load_part(const float *from, size_t n, float fill) {
    return (Vec){from[0], n > 1 ? from[1] : fill, n > 2 ? from[2] : fill, fill};
}

SIMD_INLINE void vec_store_part(float *to, size_t n, Vec v) {
    to[0] = v[0];
    if (n > 1)
        to[1] = v[1];
    if (n > 2)
        to[2] = v[2];
}

SIMD_INLINE Vec vec_load_f16(const void *from) {
    return vcvt_f32_f16((float16x4_t)vld1_u8(from));
}

SIMD_INLINE void vec_store_f16(void *to, Vec v) {
    vst1_u8(to, (uint8x8_t)vcvt_f16_f32(v));
}

SIMD_INLINE Vec vec_load_bf16(const void *from) {
    return (Vec)vshll_n_u16((uint16x4_t)vld1_u8(from), 16);
}

SIMD_INLINE Bits vec_load_u16(const void *from) {
    return (Bits)vmovl_u16((uint16x4_t)vld1_u8(from));
}

SIMD_INLINE void vec_store_u16(void *to, Bits bits) {
    vst1_u8(to, (uint8x8_t)vmovn_s32(bits));
}

SIMD_INLINE void vec_transpose(Vec v[LANES]) {
    float32x4x2_t even = vzipq_f32(v[0], v[2]), odd = vzipq_f32(v[1], v[3]);
    v[0] = vzip1q_f32(even.val[0], odd.val[0]);
    v[1] = vzip2q_f32(even.val[0], odd.val[0]);
    v[2] = vzip1q_f32(even.val[1], odd.val[1]);
    v[3] = vzip2q_f32(even.val[1], odd.val[1]);
}

/* Loads rows that are `step` bytes apart. */
SIMD_INLINE void vec_load_transposed(const void *from, size_t step, Vec v[LANES]) {
#pragma GCC unroll 4
    for (size_t i = 0; i < LANES; i++)
        v[i] = vec_load((const char *)from + i * step);
    vec_transpose(v);
}
