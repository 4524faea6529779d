/*
 * This folder is vector code written once, in the operators that GCC and Clang give to vector types
 * and in the few operations that differ between instruction sets. Its files are headers so that
 * each set can compile them for itself: include the set's vec.h first, as avx2/kernels.c does.
 *
 * A vec.h supplies:
 *
 *   LANES                the floats in a vector
 *   SIMD, SIMD_INLINE    what stands before a function that uses vectors
 *   Vec, Bits            floats, and 32-bit integers; a comparison gives Bits of all ones or zeros
 *   vec_max              which passes on a NaN in its second argument
 *   vec_load_part        the first n lanes, 0 < n < LANES, touching no other memory
 *   vec_load_u16         16-bit values, as the low halves of Bits
 *   and the rest, which do what their names say.
 */
#pragma once

#include <string.h>

#include "core/kernels/table.h"

/* Before a loop of known length, so that the arrays it indexes stay in registers. */
#if !defined(__SANITIZE_ADDRESS__) && !defined(SIMDE_VERSION)
#define UNROLLED _Pragma("GCC unroll 24")
#else /* gcc takes minutes to instrument or emulate the unrolled tiles */
#define UNROLLED
#endif

enum { CACHE_LINE = 64 };

/* Unless it is inlined at once, gcc takes this for a function with no effect and drops the call. */
static inline __attribute__((always_inline)) void prefetch(uintptr_t address) {
    __builtin_prefetch((const void *)address, 0, 2); /* NOLINT(performance-no-int-to-ptr) */
}

static inline __attribute__((always_inline)) void prefetch_bytes(uintptr_t address, size_t size) {
    for (size_t at = 0; at < size; at += CACHE_LINE)
        prefetch(address + at);
}

/* Asks for the lines that a tile's end will touch, if the view is not empty. */
static inline __attribute__((always_inline)) void
prefetch_part(View view, size_t first_row, size_t n_rows, size_t first_col, size_t n_cols) {
    for (size_t row = first_row; view.data && row < first_row + n_rows; row++)
        prefetch_bytes((uintptr_t)(view_row(view, row) + first_col), n_cols * sizeof(float));
}

/* Up to `n` values; lanes past them hold `fill`. So a tail runs the same code as the rest. */
SIMD_INLINE Vec vec_load_upto(const float *x, size_t n, float fill) {
    return __builtin_expect(n >= LANES, 1) ? vec_load(x) : vec_load_part(x, n, fill);
}

SIMD_INLINE void vec_store_upto(float *y, size_t n, Vec v) {
    if (__builtin_expect(n >= LANES, 1))
        vec_store(y, v);
    else
        vec_store_part(y, n, v);
}

SIMD_INLINE Vec vec_load_stored(DType dtype, const void *stored) {
    return dtype == DTYPE_F32   ? vec_load(stored)
           : dtype == DTYPE_F16 ? vec_load_f16(stored)
                                : vec_load_bf16(stored);
}

/* Four bytes, in every lane. */
SIMD_INLINE Bits bits_load_one(const void *from) {
    float bits;
    memcpy(&bits, from, sizeof bits);
    return (Bits)vec_set(bits);
}

SIMD_INLINE Vec vec_abs(Vec v) {
    return (Vec)((Bits)v & INT32_MAX);
}

SIMD_INLINE Vec vec_zero_where(Bits mask, Vec v) {
    return (Vec)(~mask & (Bits)v);
}
