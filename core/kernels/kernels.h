/*
 * The arithmetic, in the best instruction set that this processor has. The choice is made once, at
 * start-up, so that one binary runs anywhere and no caller knows of processors: see table.h.
 *
 * Every function is safe across threads, allocates nothing, and takes any size and alignment. An
 * element's result never depends on where in a vector it stands, nor on how many threads ran. NaN
 * in gives NaN out, so that an overflow anywhere is seen at the end.
 */
#pragma once

#include "core/base/error.h"
#include "core/base/shape.h"
#include "core/base/view.h"

/*
 * Chooses the kernels: "auto", "plain" (C only), "openblas" (its products, our vector code for the
 * rest), or an instruction set. Call it before any Matrix exists; without a call it is "auto".
 */
bool kernels_select(const char *name, Error *error);

typedef enum {
    ACTIVATION_NONE,
    ACTIVATION_RELU,
    ACTIVATION_GELU, /* with erf */
    ACTIVATION_GELU_TANH,
    ACTIVATION_SILU,
    ACTIVATION_TANH,
} Activation;

/* y = a_factor * a + b_factor * b + constant. */
typedef struct {
    float a_factor, b_factor, constant;
} Blend;

/* One step of Adam, with its corrections for bias folded into `epsilon` and `rate`. */
typedef struct {
    float scale;                    /* of the gradient */
    float mean_share, square_share; /* that it gets in each running average */
    float epsilon, rate;
    float kept; /* of the values, after weight decay */
} AdamStep;

/* Floats as JSON numbers, since writing attention weights costs as much as computing them. */
enum {
    DECIMAL_EXACT = -1,     /* as `decimals`: the text reads back as the same float32 */
    DECIMAL_MAX_PLACES = 9, /* the largest `decimals` */
    DECIMAL_MAX_SIZE = 24,  /* the most bytes that a value and its comma take */
    DECIMAL_SLACK = 64,     /* bytes past the text that may be overwritten */
};

/* The kernels over vectors of n values. A result may be stored over an input. */
typedef struct {
    const char *name;     /* as kernels_select takes it */
    bool rounds_by_batch; /* a row's product depends on the rows beside it, in its last bits */

    void (*activate)(Activation activation, const float *x, float *y, size_t n);
    void (*add)(const float *a, const float *b, float *y, size_t n);
    void (*multiply)(const float *a, const float *b, float *y, size_t n);
    void (*scale)(const float *x, float factor, float *y, size_t n);
    void (*blend)(Blend blend, const float *a, const float *b, float *y, size_t n);

    /* y = exp(x - top), where no x is above `top`. */
    void (*exp)(const float *x, float top, float *y, size_t n);

    /* Multiplies `gradient` by the activation's slope at x. */
    void (*slope)(Activation activation, const float *x, float *gradient, size_t n);

    /* Zeroes a share `rate` < 1 of x and scales up the rest. The key and the index say which. */
    void (*dropout)(const float *x, float rate, uint32_t key, float *y, size_t n);

    /* Updates the averages and the values, and clears the gradients. */
    void (*adam)(const AdamStep *step, float *gradients, float *means, float *squares,
                 float *values, size_t n);

    double (*sum)(const float *x, size_t n);
    double (*dot)(const float *a, const float *b, size_t n);

    /* `weight` and `bias` may be NULL. Accurate far from zero. An overflowing variance gives NaN.
     */
    void (*layer_norm)(const float *x, const float *weight, const float *bias, float eps, float *y,
                       size_t n);
    void (*rms_norm)(const float *x, const float *weight, float eps, float *y, size_t n);

    /*
     * In place. -inf becomes exactly 0, and no result is subnormal. If every value is -inf, all
     * become 0 and the result is false. +inf or NaN makes NaN.
     */
    bool (*softmax)(float *x, size_t n);

    /* log(sum(exp(x))), without overflow. */
    float (*log_sum_exp)(const float *x, size_t n);

    /* -sum(p log p), taking 0 log 0 as 0. */
    float (*entropy)(const float *p, size_t n);

    bool (*all_finite)(const float *x, size_t n);

    /* Stores little-endian halves, rounded to nearest even. */
    void (*narrow_f16)(const float *x, void *stored, size_t n);

    /*
     * Writes each value followed by a comma, and returns the end. `out` has room for
     * n * DECIMAL_MAX_SIZE + DECIMAL_SLACK bytes. A value that is not finite is written as null.
     *
     * With DECIMAL_EXACT a number reads back the same whether it is parsed as a float, or as a
     * double and then narrowed. Otherwise it is rounded to `decimals` places, with no trailing
     * zeros.
     */
    char *(*write_decimals)(char *out, const float *values, size_t n, int decimals);

    /* A row of inputs for an int8 Matrix, in the room of matrix_quantized_width(n) floats. */
    void (*quantize)(const float *x, size_t n, void *quantized);

    /* These stand behind kernel_widen, and the products here and in matrix.h. */
    void (*widen_halves)(DType dtype, const void *stored, float *y, size_t n);
    const struct ProductKernels *products;
    const struct MatrixKernels *int8;
} Kernels;

/* Those in use. Only kernels_select writes this. */
extern Kernels kernels;

/* Stored, little-endian values to float32. */
void kernel_widen(DType dtype, const void *stored, float *y, size_t n);

/* Products of activations, on the calling thread, into c (M, N). The gradients use the last two. */
void kernel_product_transposed(View a, View b, float scale, View c); /* scale (M, K) (N, K)^T */
void kernel_product(View a, View b, View c);                         /* (M, K) (K, N) */
void kernel_add_product(View a, View b, View c);                     /* c + (M, K) (K, N) */
void kernel_add_outer_products(View a, View b, View c);              /* c + (K, M)^T (K, N) */
