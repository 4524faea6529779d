/*
 * A window on float32 values that someone else owns, (n_rows, n_cols). It is passed by value, and
 * taking some rows or columns copies nothing: that is how a batch splits into sequences, and a
 * projection into heads.
 */
#pragma once

#include <stddef.h>

typedef struct Node Node;

/* Activations are 2-D: rows are a batch's tokens end to end, and a head is a range of columns. */
typedef struct {
    float *data;
    size_t n_rows, n_cols;
    size_t stride; /* floats from the start of one row to the next */
    Node *node;    /* where a tape recorded these values, or NULL: see core/ops/tape.h */
} View;

static inline View view_of(float *data, size_t n_rows, size_t n_cols) {
    return (View){data, n_rows, n_cols, n_cols};
}

static inline float *view_row(View view, size_t row) {
    return view.data + row * view.stride;
}

/* After an error operations return views with no data. A part of one has none either. */
static inline View view_rows(View view, size_t first, size_t count) {
    return (View){view.data ? view_row(view, first) : NULL, count, view.n_cols, view.stride,
                  view.node};
}

static inline View view_cols(View view, size_t first, size_t count) {
    return (View){view.data ? view.data + first : NULL, view.n_rows, count, view.stride, view.node};
}

static inline void view_fill(View view, float value) {
    for (size_t i = 0; view.data && i < view.n_rows; i++)
        for (size_t j = 0; j < view.n_cols; j++)
            view.data[i * view.stride + j] = value;
}
