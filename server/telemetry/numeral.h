/*
 * The numbers that every request writes. printf would take a tenth of a small request's time: the
 * Fortran runtime under OpenBLAS registers a format of its own, which puts glibc on its slow path.
 *
 * Each writes a string of less than NUMERAL_SIZE bytes, and returns where its NUL is.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { NUMERAL_SIZE = 24 };

/* In base 10 or 16, with zeros in front up to `width` digits. */
char *numeral_write(char *out, uint64_t value, unsigned base, size_t width);

/* With three decimals. */
char *numeral_write_milliseconds(char *out, double seconds);
