/* Floats as JSON numbers. Writing attention weights costs as much as computing them. */
#pragma once

#include <stddef.h>

enum {
    DECIMAL_EXACT = -1,     /* as `decimals`: the text reads back as the same float32 */
    DECIMAL_MAX_PLACES = 9, /* the largest `decimals` */
    DECIMAL_MAX_SIZE = 24,  /* the most bytes that a value and its comma take */
    DECIMAL_SLACK = 64,     /* bytes past the text that may be overwritten */
};

/*
 * Writes each value followed by a comma, and returns the end. `out` has room for
 * n * DECIMAL_MAX_SIZE + DECIMAL_SLACK bytes. A value that is not finite is written as null.
 *
 * With DECIMAL_EXACT a number reads back the same whether it is parsed as a float, or as a double
 * and then narrowed. Otherwise it is rounded to `decimals` places, with no trailing zeros.
 */
char *decimal_write(char *out, const float *values, size_t n, int decimals);
