/* Checks a derivative against central differences, for every value of every operand. */
#pragma once

#include "core/kernels/matrix.h"
#include "core/ops/tape.h"

/* An activation is watched; the other two are learned parameters. */
typedef enum { AS_ACTIVATION, AS_MATRIX, AS_VECTOR } OperandKind;

typedef struct {
    View view;     /* random, and at least 0.05 from 0; empty if the case has no such operand */
    Matrix matrix; /* the same values, for AS_MATRIX */
} Operand;

enum { MAX_OPERANDS = 8 };

typedef struct {
    const char *name;
    View (*compute)(Run *run, const Operand *operands, int variant);
    int variant;
    struct {
        size_t n_rows, n_cols;
        OperandKind kind;
    } operands[MAX_OPERANDS];
} DerivativeCase;

void expect_derivative(const DerivativeCase *test);
