/*
 * The reference for everything but products: plain C, with sums and functions in double. Read this
 * file for what a kernel means, and simd/vectors.h for how it is made fast.
 */
#include <string.h>

#include "core/kernels/plain/digits.h"
#include "core/kernels/table.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "stored values are read in place");

static double activation_at(Activation activation, double x) {
    switch (activation) {
    case ACTIVATION_RELU:
        return x < 0 ? 0 : x;
    case ACTIVATION_GELU:
        return 0.5 * x * erfc(-x * M_SQRT1_2);
    case ACTIVATION_GELU_TANH:
        return 0.5 * x * (1 + tanh(M_2_SQRTPI * M_SQRT1_2 * (x + 0.044715 * x * x * x)));
    case ACTIVATION_SILU:
        return x / (1 + exp(-x));
    case ACTIVATION_TANH:
        return tanh(x);
    default:
        return x;
    }
}

static void activate(Activation activation, const float *x, float *y, size_t n) {
    for (size_t i = 0; i < n; i++)
        y[i] = (float)activation_at(activation, x[i]);
}

static double slope_at(Activation activation, double x) {
    const double root = M_2_SQRTPI * M_SQRT1_2; /* of 2 / pi */
    switch (activation) {
    case ACTIVATION_RELU:
        return x > 0;
    case ACTIVATION_GELU:
        return 0.5 * (erfc(-x * M_SQRT1_2) + x * root * exp(-0.5 * x * x));
    case ACTIVATION_GELU_TANH: {
        double t = tanh(root * (x + 0.044715 * x * x * x));
        return 0.5 * (1 + t + x * (1 - t * t) * root * (1 + 3 * 0.044715 * x * x));
    }
    case ACTIVATION_SILU: {
        double gate = 1 / (1 + exp(-x));
        return gate * (1 + x * (1 - gate));
    }
    case ACTIVATION_TANH:
        return 1 - tanh(x) * tanh(x);
    default:
        return 1;
    }
}

static void slope(Activation activation, const float *x, float *gradient, size_t n) {
    for (size_t i = 0; i < n; i++)
        gradient[i] = (float)(gradient[i] * slope_at(activation, x[i]));
}

static void add(const float *a, const float *b, float *y, size_t n) {
    for (size_t i = 0; i < n; i++)
        y[i] = a[i] + b[i];
}

static void multiply(const float *a, const float *b, float *y, size_t n) {
    for (size_t i = 0; i < n; i++)
        y[i] = a[i] * b[i];
}

static void scale(const float *x, float factor, float *y, size_t n) {
    for (size_t i = 0; i < n; i++)
        y[i] = x[i] * factor;
}

static void blend(Blend by, const float *a, const float *b, float *y, size_t n) {
    for (size_t i = 0; i < n; i++)
        y[i] = (float)((double)by.a_factor * a[i] + (double)by.b_factor * b[i] + by.constant);
}

static void exponentiate(const float *x, float top, float *y, size_t n) {
    for (size_t i = 0; i < n; i++)
        y[i] = (float)exp((double)x[i] - top);
}

static void dropout(const float *x, float rate, uint32_t key, float *y, size_t n) {
    for (size_t i = 0; i < n; i++) {
        uint32_t hash = key + (uint32_t)i;
        hash = (hash ^ hash >> 16) * DROPOUT_FIRST_FACTOR;
        hash = (hash ^ hash >> 15) * DROPOUT_SECOND_FACTOR;
        y[i] = x[i] * (hash < dropout_threshold(rate) ? 0 : 1 / (1 - rate));
    }
}

static float move_average(float average, double towards, float share) {
    double moved = average + share * (towards - average);
    return fabs(moved) < ADAM_LEAST ? 0 : (float)moved;
}

static void adam(const AdamStep *step, float *gradients, float *means, float *squares,
                 float *values, size_t n) {
    for (size_t i = 0; i < n; i++) {
        double gradient = (double)gradients[i] * step->scale;
        gradients[i] = 0;
        means[i] = move_average(means[i], gradient, step->mean_share);
        squares[i] = move_average(squares[i], gradient * gradient, step->square_share);
        double direction = means[i] / (sqrt((double)squares[i]) + step->epsilon);
        values[i] = (float)((double)values[i] * step->kept - step->rate * direction);
    }
}

static double total(const float *x, size_t n) {
    double sum = 0;
    for (size_t i = 0; i < n; i++)
        sum += x[i];
    return sum;
}

static double dot(const float *a, const float *b, size_t n) {
    double sum = 0;
    for (size_t i = 0; i < n; i++)
        sum += (double)a[i] * b[i];
    return sum;
}

static void normalize(const float *x, double mean, const float *weight, const float *bias,
                      float eps, float *y, size_t n) {
    double squares = 0;
    for (size_t i = 0; i < n; i++)
        squares += (x[i] - mean) * (x[i] - mean);
    double factor = norm_factor(squares, n, eps);
    for (size_t i = 0; i < n; i++)
        y[i] = (float)((x[i] - mean) * factor * (weight ? weight[i] : 1) + (bias ? bias[i] : 0));
}

static void layer_norm(const float *x, const float *weight, const float *bias, float eps, float *y,
                       size_t n) {
    normalize(x, total(x, n) / (double)n, weight, bias, eps, y, n);
}

static void rms_norm(const float *x, const float *weight, float eps, float *y, size_t n) {
    normalize(x, 0, weight, NULL, eps, y, n);
}

/* NaN if any value is. */
static double largest(const float *x, size_t n) {
    float top = -INFINITY;
    for (size_t i = 0; i < n; i++)
        if (x[i] > top || isnan(x[i]))
            top = x[i];
    return top;
}

static bool softmax(float *x, size_t n) {
    double top = largest(x, n), sum = 0;
    if (top == -INFINITY) {
        memset(x, 0, n * sizeof *x);
        return false;
    }
    for (size_t i = 0; i < n; i++)
        sum += x[i] = (float)exp(x[i] - top);
    for (size_t i = 0; i < n; i++) {
        double weight = x[i] / sum;
        x[i] = weight < FLT_MIN ? 0 : (float)weight;
    }
    return true;
}

static float log_sum_exp(const float *x, size_t n) {
    double top = largest(x, n), sum = 0;
    if (top == -INFINITY)
        return (float)top;
    for (size_t i = 0; i < n; i++)
        sum += exp(x[i] - top);
    return (float)(top + log(sum));
}

static float entropy(const float *p, size_t n) {
    double sum = 0;
    for (size_t i = 0; i < n; i++)
        if (p[i] != 0)
            sum -= p[i] * log((double)p[i]);
    return (float)sum;
}

static float float_of(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static float widen_f16(uint32_t half) {
    uint32_t magnitude = half & 0x7FFF;
    float value = magnitude < 0x0400   ? (float)magnitude * 0x1p-24F
                  : magnitude < 0x7C00 ? float_of((magnitude << 13) + ((127 - 15) << 23))
                                       : float_of(magnitude << 13 | 0x7F800000);
    return half & 0x8000 ? -value : value;
}

static void widen(DType dtype, const void *stored, float *y, size_t n) {
    for (size_t i = 0; i < n; i++) {
        uint16_t half;
        memcpy(&half, (const char *)stored + i * sizeof half, sizeof half);
        y[i] = dtype == DTYPE_F16 ? widen_f16(half) : float_of((uint32_t)half << 16);
    }
}

static uint32_t narrow_magnitude(float x) {
    if (!(x < 0x1p16F))
        return isnan(x) ? 0x7E00 : 0x7C00;
    /* Counted in last places. A count that rounds up to 2048 carries into the exponent. */
    int exponent = x < 0x1p-14F ? -14 : ilogbf(x);
    return (uint32_t)((exponent + 14) << 10) + (uint32_t)rintf(ldexpf(x, 10 - exponent));
}

static void narrow_f16(const float *x, void *stored, size_t n) {
    for (size_t i = 0; i < n; i++) {
        uint16_t half = (uint16_t)(narrow_magnitude(fabsf(x[i])) | (signbit(x[i]) ? 0x8000 : 0));
        memcpy((char *)stored + i * sizeof half, &half, sizeof half);
    }
}

bool plain_all_finite(DType dtype, const void *stored, size_t n) {
    /* Adding one to an exponent of all ones carries into the sign. A word holds 2 or 4 values. */
    enum { STEP = 128 }; /* a loop of fixed length is one that compilers vectorise at -O2 */
    const uint64_t mask = DTYPE_TRAITS[dtype].exponent_bits, ones = mask & ~(mask << 1);
    const char *bytes = stored;
    size_t size = n * dtype_size(dtype);
    uint64_t seen = 0;
    for (size_t done = 0; done < size; done += STEP) {
        char tail[STEP];
        const char *step = bytes + done;
        if (size - done < STEP)
            step = memcpy(memset(tail, 0, STEP), step, size - done);
        for (size_t i = 0; i < STEP; i += sizeof seen) {
            uint64_t word;
            memcpy(&word, step + i, sizeof word);
            seen |= (word & mask) + ones;
        }
    }
    return (seen & ~mask) == 0;
}

static bool all_finite(const float *x, size_t n) {
    return plain_all_finite(DTYPE_F32, x, n);
}

void plain_install(Kernels *table) {
    digits_prepare();
    *table = (Kernels){
        .activate = activate,
        .add = add,
        .multiply = multiply,
        .scale = scale,
        .blend = blend,
        .exp = exponentiate,
        .slope = slope,
        .dropout = dropout,
        .adam = adam,
        .sum = total,
        .dot = dot,
        .layer_norm = layer_norm,
        .rms_norm = rms_norm,
        .softmax = softmax,
        .log_sum_exp = log_sum_exp,
        .entropy = entropy,
        .all_finite = all_finite,
        .widen_halves = widen,
        .narrow_f16 = narrow_f16,
        .write_decimals = digits_write,
        .products = &PLAIN_PRODUCTS,
    };
    plain_install_int8(table);
}
