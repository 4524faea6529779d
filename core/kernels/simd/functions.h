/*
 * Elementary functions and activations of a vector. Each polynomial is a minimax fit on the range
 * that its comment gives, highest power first.
 */
#pragma once

#include "core/base/size.h"
#include "core/kernels/simd/common.h"

SIMD_INLINE Vec vec_polynomial(Vec x, const float *terms, size_t n_terms) {
    Vec sum = vec_set(terms[0]);
    UNROLLED
    for (size_t i = 1; i < n_terms; i++)
        sum = vec_fma(sum, x, vec_set(terms[i]));
    return sum;
}

/* 2^n from n + 127 + ROUNDER: the shift moves the low bits into the exponent. */
SIMD_INLINE Vec vec_power_of_two(Vec rounded) {
    return (Vec)((Bits)rounded << 23);
}

/* e^x for x <= 0. Subnormals are slow, so a result near their range is 0. */
SIMD_INLINE Vec vec_exp(Vec x) {
    /* e^r for |r| <= ln(2) / 2 */
    static const float terms[] = {
        0.0013814614F, 0.00836871F, 0.04166839F, 0.16666521F, 0.49999994F, 1, 1};
    Vec rounded = vec_fma(x, vec_set((float)M_LOG2E), vec_set(ROUNDER + 127));
    Vec n = rounded - (ROUNDER + 127);
    Vec r = vec_fma(n, vec_set((float)-M_LN2), x);
    r = vec_fma(n, vec_set((float)((float)M_LN2 - M_LN2)), r);
    Vec power = vec_polynomial(r, terms, COUNT_OF(terms)) * vec_power_of_two(rounded);
    return vec_zero_where(x < -87.0F, power);
}

/* 2^x for -126 <= x <= 0: cheaper than vec_exp, and one unit in the last place worse. */
SIMD_INLINE Vec vec_exp2(Vec x) {
    /* 2^r for |r| <= 1 / 2 */
    static const float terms[] = {0.0013264727F, 0.009671513F, 0.055507336F,
                                  0.24022242F,   0.693147F,    1};
    Vec rounded = x + (ROUNDER + 127);
    Vec r = x - (rounded - (ROUNDER + 127));
    return vec_polynomial(r, terms, COUNT_OF(terms)) * vec_power_of_two(rounded);
}

/* ln(x) for normal x > 0. Zero and subnormals give about -88. */
SIMD_INLINE Vec vec_log(Vec x) {
    /* x = m 2^n with m near 1, and ln(m) = 2 atanh(s) by its series */
    static const float terms[] = {2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3, 2};
    Bits n = ((Bits)x - (Bits)vec_set((float)M_SQRT1_2)) >> 23;
    Vec m = (Vec)((Bits)x - (n << 23));
    Vec s = (m - 1) / (m + 1);
    return vec_fma(__builtin_convertvector(n, Vec), vec_set((float)M_LN2),
                   s * vec_polynomial(s * s, terms, COUNT_OF(terms)));
}

SIMD_INLINE Vec vec_relu(Vec x) {
    return vec_max(vec_set(0), x);
}

/* P(Z > a) for a standard normal Z and 0 <= a <= 6. */
SIMD_INLINE Vec vec_normal_tail(Vec a) {
    /* its log2, weighted by its effect on GELU */
    static const float terms[] = {-1.6395381e-06F, 2.5866839e-05F, -0.00012631177F,
                                  -0.00026961335F, 0.007218739F,   -0.052589167F,
                                  -0.4591831F,     -1.1511073F,    -1};
    return vec_exp2(vec_polynomial(a, terms, COUNT_OF(terms)));
}

/* x P(Z < x), as relu(x) - |x| P(Z > |x|). */
SIMD_INLINE Vec vec_gelu(Vec x) {
    Vec a = vec_abs(x);
    a = vec_zero_where(a > 6.0F, a);
    return vec_fma(-a, vec_normal_tail(a), vec_relu(x));
}

/* x / (1 + e^-z), from an exponential that cannot overflow. */
SIMD_INLINE Vec vec_gate(Vec x, Vec z) {
    Vec e = vec_exp(-vec_abs(z));
    return vec_select(z < 0, x * e, x) / (e + 1);
}

/* (1 + tanh(u)) / 2 is 1 / (1 + e^-2u), and 2u is x times this when `weight` is 1. */
SIMD_INLINE Vec vec_gelu_factor(Vec x, double weight) {
    const double slope = M_2_SQRTPI * M_SQRT2;
    return vec_fma(x * x, vec_set((float)(slope * 0.044715 * weight)), vec_set((float)slope));
}

SIMD_INLINE Vec vec_gelu_tanh(Vec x) {
    return vec_gate(x, x * vec_gelu_factor(x, 1));
}

SIMD_INLINE Vec vec_tanh(Vec x) {
    /* (tanh(a) - a) / a^3 in a^2, for a <= 0.625, where 1 - e would cancel */
    static const float terms[] = {-0.005717039F, 0.020650582F, -0.053743497F, 0.13331491F,
                                  -0.33333284F};
    Vec a = vec_abs(x), e = vec_exp(a * -2);
    Vec small = vec_fma(a * a * a, vec_polynomial(a * a, terms, COUNT_OF(terms)), a);
    Vec magnitude = vec_select(a < 0.625F, small, (1 - e) / (1 + e));
    return (Vec)((Bits)magnitude | ((Bits)x & INT32_MIN));
}

SIMD_INLINE Vec vec_activate(Activation activation, Vec x) {
    switch (activation) {
    case ACTIVATION_RELU:
        return vec_relu(x);
    case ACTIVATION_GELU:
        return vec_gelu(x);
    case ACTIVATION_GELU_TANH:
        return vec_gelu_tanh(x);
    case ACTIVATION_SILU:
        return vec_gate(x, x);
    case ACTIVATION_TANH:
        return vec_tanh(x);
    default:
        return x;
    }
}

/* The slope of vec_gate(x, z), given x dz/dx. Where the gate is flat, that may have overflowed. */
SIMD_INLINE Vec vec_gate_slope(Vec z, Vec stretch) {
    Vec e = vec_exp(-vec_abs(z));
    Vec bend = vec_zero_where(e == 0, stretch * e / (e + 1));
    return (vec_select(z < 0, e, vec_set(1)) + bend) / (e + 1);
}

SIMD_INLINE Vec vec_gelu_slope(Vec x) {
    Vec a = vec_abs(x), density = vec_exp(a * a * -0.5F) * (float)(M_2_SQRTPI * M_SQRT1_2 / 2);
    Vec at_minus_a = vec_zero_where(a > 6.0F, vec_normal_tail(a) - a * density);
    return vec_select(x < 0, at_minus_a, 1 - at_minus_a);
}

SIMD_INLINE Vec vec_slope(Activation activation, Vec x) {
    switch (activation) {
    case ACTIVATION_RELU:
        return vec_zero_where(x <= 0, vec_set(1));
    case ACTIVATION_GELU:
        return vec_gelu_slope(x);
    case ACTIVATION_GELU_TANH:
        return vec_gate_slope(x * vec_gelu_factor(x, 1), x * vec_gelu_factor(x, 3));
    case ACTIVATION_SILU:
        return vec_gate_slope(x, x);
    case ACTIVATION_TANH:
        return 1 - vec_tanh(x) * vec_tanh(x);
    default:
        return vec_set(1);
    }
}
