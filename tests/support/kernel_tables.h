/* For the tests of the kernels: every table in turn, and memory that notices a stray write. */
#pragma once

#include <stdbool.h>

#include "core/base/random.h"
#include "core/base/view.h"

enum { N_TABLES = 4 };

/*
 * Selects plain C, OpenBLAS, this processor's narrowest vectors or its widest. Returns false if
 * OpenBLAS multiplies.
 */
bool table_select(int index);

/* Random values in (-bound, bound). They start off alignment, and rows have gaps between them. */
View guarded_view(Random *random, size_t n_rows, size_t n_cols, float bound);

/* Fails the test if anything before, between or after the rows has changed. */
void guarded_free(View view);

/* Stricter than ==, which takes -0 for 0 and no NaN for itself. */
bool same_bits(const float *a, const float *b, size_t n);

/* Fails the test unless they have the same bits, saying that the result depends on `what`. */
void expect_same_bits(View found, View expected, const char *what);
