/*
 * The plain float formatter, and what a vector one needs to give the same text.
 *
 * A float is m * 2^q. Choose k so that gap = 2^q / 10^k lies in [1, 10), and count in units of
 * 10^k: the float is m * gap, and whatever lies within gap / 2 of that reads back as it. That
 * range holds an integer, and at most one multiple of ten. The multiple, if there is one, has the
 * fewest digits; otherwise the nearest integer has. This is the idea of the Schubfach algorithm,
 * but a double has bits enough to do it for a float in one multiplication.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * The share of a gap that a multiple of ten may lie away. It falls short of a half by more than
 * our rounding error, and by more than that of a reader who goes through a double.
 */
#define DIGITS_REACH 0.4999999

/* Numbers whose first digit stands for a power of ten in this range have no exponent. */
enum { DIGITS_LOWEST_FIXED = -4, DIGITS_HIGHEST_FIXED = 8 };

/* k is (q * DIGITS_LOG10_2) >> DIGITS_LOG_SHIFT, and q is the stored exponent less DIGITS_BIAS. */
enum { DIGITS_LOG10_2 = 1233, DIGITS_LOG_SHIFT = 12, DIGITS_BIAS = 150 };

/* The gap for each stored exponent. digits_prepare fills it. */
extern double digits_gaps[256];

static const double DIGITS_POWERS[] = {1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9};

void digits_prepare(void);

/* As kernels.write_decimals. */
char *digits_write(char *out, const float *values, size_t n, int decimals);

/* Writes a number and its comma. The first of the digits stands for 10^exponent. */
char *digits_lay_out(char *out, bool is_negative, const char *digits, int n_digits, int exponent);
