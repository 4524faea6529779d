/*
 * Vector code for everything but products and text. A tail runs the same instructions as the rest,
 * on padded lanes, so an element's result does not depend on where it stands.
 */
#pragma once

#include <string.h>

#include "core/kernels/simd/functions.h"

/*
 * Runs the statements for each vector of n values, with `i` the index of its first and `count` how
 * many it has. They are compiled twice, so that whole vectors pay nothing for the tail.
 */
#define EACH_VECTOR(n, ...)                                                                \
    do {                                                                                   \
        size_t i = 0;                                                                      \
        for (const size_t count = LANES, end = (n) / LANES * LANES; i < end; i += LANES) { \
            __VA_ARGS__;                                                                   \
        }                                                                                  \
        if (i < (n)) {                                                                     \
            const size_t count = (n) % LANES;                                              \
            __VA_ARGS__;                                                                   \
        }                                                                                  \
    } while (0)

/* A long sum in floats drifts, so the lanes are emptied into a double now and then. */
typedef struct {
    Vec recent;
    double earlier;
} Sum;

SIMD_INLINE double sum_total(Sum sum) {
    return sum.earlier + vec_sum(sum.recent);
}

/* `i` is the index of the vector's first value. */
SIMD_INLINE void sum_add(Sum *sum, Vec v, size_t i) {
    enum { PERIOD = 32 * LANES };
    sum->recent += v;
    if (i % PERIOD == PERIOD - LANES)
        *sum = (Sum){.earlier = sum_total(*sum)};
}

SIMD static void activate(Activation activation, const float *x, float *y, size_t n) {
    EACH_VECTOR(
        n, vec_store_upto(y + i, count, vec_activate(activation, vec_load_upto(x + i, count, 0))));
}

SIMD static void add(const float *a, const float *b, float *y, size_t n) {
    EACH_VECTOR(n, vec_store_upto(y + i, count,
                                  vec_load_upto(a + i, count, 0) + vec_load_upto(b + i, count, 0)));
}

SIMD static void multiply(const float *a, const float *b, float *y, size_t n) {
    EACH_VECTOR(n, vec_store_upto(y + i, count,
                                  vec_load_upto(a + i, count, 0) * vec_load_upto(b + i, count, 0)));
}

SIMD static void scale(const float *x, float factor, float *y, size_t n) {
    EACH_VECTOR(n, vec_store_upto(y + i, count, vec_load_upto(x + i, count, 0) * factor));
}

SIMD static void blend(Blend by, const float *a, const float *b, float *y, size_t n) {
    EACH_VECTOR(n, {
        Vec v = vec_fma(vec_load_upto(b + i, count, 0), vec_set(by.b_factor), vec_set(by.constant));
        vec_store_upto(y + i, count,
                       vec_fma(vec_load_upto(a + i, count, 0), vec_set(by.a_factor), v));
    });
}

SIMD static void exponentiate(const float *x, float top, float *y, size_t n) {
    EACH_VECTOR(n, vec_store_upto(y + i, count, vec_exp(vec_load_upto(x + i, count, top) - top)));
}

SIMD static void slope(Activation activation, const float *x, float *gradient, size_t n) {
    EACH_VECTOR(n, vec_store_upto(gradient + i, count,
                                  vec_load_upto(gradient + i, count, 0) *
                                      vec_slope(activation, vec_load_upto(x + i, count, 0))));
}

SIMD static void dropout(const float *x, float rate, uint32_t key, float *y, size_t n) {
    typedef uint32_t Hashes __attribute__((vector_size(sizeof(Vec))));
    Hashes counters = {0};
    for (uint32_t lane = 0; lane < LANES; lane++)
        counters[lane] = key + lane;
    uint32_t threshold = dropout_threshold(rate);
    for (size_t i = 0; i < n; i += LANES, counters += LANES) {
        Hashes hashes = (counters ^ counters >> 16) * DROPOUT_FIRST_FACTOR;
        hashes = (hashes ^ hashes >> 15) * DROPOUT_SECOND_FACTOR;
        Vec factors = vec_zero_where(hashes < threshold, vec_set(1 / (1 - rate)));
        vec_store_upto(y + i, n - i, vec_load_upto(x + i, n - i, 0) * factors);
    }
}

SIMD_INLINE Vec move_average(float *averages, size_t n, Vec towards, float share) {
    Vec average = vec_load_upto(averages, n, 0);
    average = vec_fma(towards - average, vec_set(share), average);
    average = vec_zero_where(vec_abs(average) < ADAM_LEAST, average);
    vec_store_upto(averages, n, average);
    return average;
}

SIMD static void adam(const AdamStep *step, float *gradients, float *means, float *squares,
                      float *values, size_t n) {
    EACH_VECTOR(n, {
        Vec gradient = vec_load_upto(gradients + i, count, 0) * step->scale;
        vec_store_upto(gradients + i, count, vec_set(0));
        Vec mean = move_average(means + i, count, gradient, step->mean_share);
        Vec square = move_average(squares + i, count, gradient * gradient, step->square_share);
        Vec direction = mean / (vec_sqrt(square) + step->epsilon);
        vec_store_upto(values + i, count,
                       vec_load_upto(values + i, count, 0) * step->kept - direction * step->rate);
    });
}

SIMD static double total(const float *x, size_t n) {
    Sum sum = {0};
    EACH_VECTOR(n, sum_add(&sum, vec_load_upto(x + i, count, 0), i));
    return sum_total(sum);
}

SIMD static double dot(const float *a, const float *b, size_t n) {
    Sum sum = {0};
    EACH_VECTOR(n,
                sum_add(&sum, vec_load_upto(a + i, count, 0) * vec_load_upto(b + i, count, 0), i));
    return sum_total(sum);
}

SIMD static void layer_norm(const float *x, const float *weight, const float *bias, float eps,
                            float *y, size_t n) {
    Sum values = {0}, offsets = {0}, squares = {0};
    EACH_VECTOR(n, sum_add(&values, vec_load_upto(x + i, count, 0), i));
    /* Far from zero a float misses the mean by much of the spread. The offsets say by how much. */
    float centre = (float)(sum_total(values) / (double)n);
    EACH_VECTOR(n, {
        Vec offset = vec_load_upto(x + i, count, centre) - centre;
        sum_add(&offsets, offset, i);
        sum_add(&squares, offset * offset, i);
    });
    double miss = sum_total(offsets) / (double)n;
    double spread = sum_total(squares) - miss * miss * (double)n;
    float factor = (float)norm_factor(spread < 0 ? 0 : spread, n, eps);
    EACH_VECTOR(n, {
        Vec v = (vec_load_upto(x + i, count, 0) - centre - (float)miss) * factor;
        if (weight)
            v *= vec_load_upto(weight + i, count, 0);
        if (bias)
            v += vec_load_upto(bias + i, count, 0);
        vec_store_upto(y + i, count, v);
    });
}

SIMD static void rms_norm(const float *x, const float *weight, float eps, float *y, size_t n) {
    Sum squares = {0};
    EACH_VECTOR(n, {
        Vec v = vec_load_upto(x + i, count, 0);
        sum_add(&squares, v * v, i);
    });
    float factor = (float)norm_factor(sum_total(squares), n, eps);
    EACH_VECTOR(n, {
        Vec v = vec_load_upto(x + i, count, 0) * factor;
        vec_store_upto(y + i, count, weight ? v * vec_load_upto(weight + i, count, 0) : v);
    });
}

/* What to subtract before exponentiating. It may miss a NaN, which the sum then catches. */
SIMD_INLINE float finite_largest(const float *x, size_t n) {
    Vec top = vec_set(-FLT_MAX), other = top; /* two chains, since each step waits for the last */
    size_t half = n / 2 / LANES * LANES, rest = n - 2 * half;
    for (size_t i = 0; i < half; i += LANES) {
        top = vec_max(vec_load(x + i), top);
        other = vec_max(vec_load(x + half + i), other);
    }
    EACH_VECTOR(rest, top = vec_max(vec_load_upto(x + 2 * half + i, count, -FLT_MAX), top));
    return vec_largest(vec_max(top, other));
}

SIMD static bool softmax(float *x, size_t n) {
    float top = finite_largest(x, n);
    Sum sum = {0};
    EACH_VECTOR(n, {
        Vec power = vec_exp(vec_load_upto(x + i, count, -INFINITY) - top);
        vec_store_upto(x + i, count, power);
        sum_add(&sum, power, i);
    });
    float total = (float)sum_total(sum);
    if (total == 0)
        return false;
    /* Dropped before the product, since making a subnormal is slow too. */
    float least = total * (FLT_MIN * (1 + 4 * FLT_EPSILON)), share = 1 / total;
    EACH_VECTOR(n, {
        Vec power = vec_load_upto(x + i, count, 0);
        vec_store_upto(x + i, count, vec_zero_where(power < least, power) * share);
    });
    return true;
}

SIMD static float log_sum_exp(const float *x, size_t n) {
    float top = finite_largest(x, n);
    Sum sum = {0};
    EACH_VECTOR(n, sum_add(&sum, vec_exp(vec_load_upto(x + i, count, -INFINITY) - top), i));
    return (float)(top + log(sum_total(sum)));
}

SIMD static float entropy(const float *p, size_t n) {
    Sum sum = {0};
    EACH_VECTOR(n, {
        Vec v = vec_load_upto(p + i, count, 0);
        sum_add(&sum, -v * vec_log(vec_abs(v)), i);
    });
    return (float)sum_total(sum);
}

SIMD_INLINE void widen_as(DType dtype, const void *stored, float *y, size_t n) {
    const char *halves = stored;
    size_t i = 0;
    for (; i + LANES <= n; i += LANES)
        vec_store(y + i, vec_load_stored(dtype, halves + i * 2));
    if (i < n) {
        char tail[sizeof(Vec)] = {0};
        memcpy(tail, halves + i * 2, (n - i) * 2);
        vec_store_part(y + i, n - i, vec_load_stored(dtype, tail));
    }
}

SIMD static void widen(DType dtype, const void *stored, float *y, size_t n) {
    if (dtype == DTYPE_F16)
        widen_as(DTYPE_F16, stored, y, n);
    else
        widen_as(DTYPE_BF16, stored, y, n);
}

SIMD static void narrow_f16(const float *x, void *stored, size_t n) {
    char *halves = stored;
    size_t i = 0;
    for (; i + LANES <= n; i += LANES)
        vec_store_f16(halves + i * 2, vec_load(x + i));
    if (i < n) {
        char tail[LANES * 2];
        vec_store_f16(tail, vec_load_part(x + i, n - i, 0));
        memcpy(halves + i * 2, tail, (n - i) * 2);
    }
}

/* A finite value times 0 has no bit set but the sign. Any other gives a NaN, whose bits stay. */
SIMD static bool all_finite(const float *x, size_t n) {
    Bits seen = {0};
    EACH_VECTOR(n, seen |= (Bits)(vec_load_upto(x + i, count, 0) * 0));
    return vec_sum((Vec)seen) == 0;
}

static void simd_install_vectors(Kernels *table) {
    table->activate = activate;
    table->add = add;
    table->multiply = multiply;
    table->scale = scale;
    table->blend = blend;
    table->exp = exponentiate;
    table->slope = slope;
    table->dropout = dropout;
    table->adam = adam;
    table->sum = total;
    table->dot = dot;
    table->layer_norm = layer_norm;
    table->rms_norm = rms_norm;
    table->softmax = softmax;
    table->log_sum_exp = log_sum_exp;
    table->entropy = entropy;
    table->all_finite = all_finite;
    table->widen_halves = widen;
    table->narrow_f16 = narrow_f16;
}
