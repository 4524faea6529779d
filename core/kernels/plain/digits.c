#include "core/kernels/plain/digits.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/kernels/kernels.h"

enum { HIDDEN_BIT = 1 << 23, MAX_DIGITS = 18 };

/* count * 10^power */
typedef struct {
    uint64_t count;
    int power;
} Decimal;

double digits_gaps[256];

/* Subnormals are spaced as the least normal floats are. */
static int binary_power(uint32_t stored_exponent) {
    return (stored_exponent ? (int)stored_exponent : 1) - DIGITS_BIAS;
}

static int decimal_power(uint32_t stored_exponent) {
    return binary_power(stored_exponent) * DIGITS_LOG10_2 >> DIGITS_LOG_SHIFT;
}

void digits_prepare(void) {
    for (uint32_t i = 0; i < 256; i++)
        digits_gaps[i] = ldexp(pow(10, -decimal_power(i)), binary_power(i));
}

/* To nearest even, for 0 <= x < 2^52: the sum has no bits left for a fraction. */
static double nearest(double x) {
    return x + 0x1p52 - 0x1p52;
}

static Decimal shortest(float magnitude) {
    uint32_t bits;
    memcpy(&bits, &magnitude, sizeof bits);
    uint32_t exponent = bits / HIDDEN_BIT, fraction = bits % HIDDEN_BIT;
    int power = decimal_power(exponent);
    /* Below a power of two the floats stand twice as close, so one more digit may be needed. */
    for (double gap = digits_gaps[exponent];; gap *= 10, power--) {
        double exact = gap * (exponent ? fraction + HIDDEN_BIT : fraction);
        double above = gap * DIGITS_REACH, below = fraction ? above : above / 2;
        double tens = nearest(exact * 0.1) * 10, ones = nearest(exact);
        if (tens - exact < above && exact - tens < below)
            return (Decimal){(uint64_t)tens, power};
        if (fraction || exact - ones < below)
            return (Decimal){(uint64_t)ones, power};
        if (ones + 1 - exact < above)
            return (Decimal){(uint64_t)ones + 1, power};
    }
}

static Decimal rounded(float magnitude, int decimals) {
    double exact = magnitude * DIGITS_POWERS[decimals]; /* 24 bits times at most 21: no error */
    return (Decimal){(uint64_t)(exact < 0x1p52 ? nearest(exact) : exact), -decimals};
}

static char *put(char *out, const char *text, int n) {
    for (int i = 0; i < n; i++)
        out[i] = text[i];
    return out + n;
}

static char *put_with_point(char *out, const char *digits, int n_digits, int n_whole) {
    if (n_digits <= n_whole)
        return put(put(out, digits, n_digits), "00000000", n_whole - n_digits);
    return put(put(put(out, digits, n_whole), ".", 1), digits + n_whole, n_digits - n_whole);
}

char *digits_lay_out(char *out, bool is_negative, const char *digits, int n_digits, int exponent) {
    out = put(out, "-", is_negative);
    if (exponent < DIGITS_LOWEST_FIXED || exponent > DIGITS_HIGHEST_FIXED) {
        out = put(put_with_point(out, digits, n_digits, 1), "e-", exponent < 0 ? 2 : 1);
        if (abs(exponent) >= 10)
            *out++ = (char)('0' + abs(exponent) / 10);
        *out++ = (char)('0' + abs(exponent) % 10);
    } else if (exponent < 0) {
        out = put(put(out, "0.000", 1 - exponent), digits, n_digits);
    } else {
        out = put_with_point(out, digits, n_digits, exponent + 1);
    }
    return put(out, ",", 1);
}

static char *write_value(char *out, float value, int decimals) {
    if (!isfinite(value))
        return put(out, "null,", 5);
    /* Python reads -0 as the integer 0. */
    if (value == 0)
        return signbit(value) && decimals == DECIMAL_EXACT ? put(out, "-0.0,", 5)
                                                           : put(out, "0,", 2);
    /* Floats from 1e9 up are whole, so there is nothing to round. */
    float magnitude = fabsf(value);
    Decimal decimal = decimals == DECIMAL_EXACT || magnitude >= 1e9F ? shortest(magnitude)
                                                                     : rounded(magnitude, decimals);
    if (decimal.count == 0)
        return put(out, "0,", 2);
    for (; decimal.count % 10 == 0; decimal.count /= 10)
        decimal.power++;
    char digits[MAX_DIGITS];
    int n = 0;
    for (; decimal.count > 0; decimal.count /= 10)
        digits[MAX_DIGITS - ++n] = (char)('0' + decimal.count % 10);
    return digits_lay_out(out, value < 0, digits + MAX_DIGITS - n, n, decimal.power + n - 1);
}

char *digits_write(char *out, const float *values, size_t n, int decimals) {
    for (size_t i = 0; i < n; i++)
        out = write_value(out, values[i], decimals);
    return out;
}
