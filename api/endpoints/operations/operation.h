/*
 * The routes in this folder each run one operation of core/ on the caller's own tensors, through
 * the code that models use. They plan a result or two, then fill them.
 */
#pragma once

#include "api/endpoints/endpoint.h"

/* Takes the request's format, and allocates the planned results within the reply's limit. */
bool operation_start(Call *call, const Format *format, Results *results);

/* Plans a float result. NULL on failure. */
Result *operation_plan(Call *call, Results *results, const char *name, Shape shape);

/* Copies rows into a result of as many values. */
void operation_fill(Call *call, const Result *result, View values);

/* Checks that an optional tensor is a vector of n values, which are `what`. */
bool operation_check_vector(Call *call, const char *param, const Tensor *tensor, size_t n,
                            const char *what);
