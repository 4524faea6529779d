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
const char *kernels_name(void);

typedef enum {
    ACTIVATION_NONE,
    ACTIVATION_RELU,
    ACTIVATION_GELU, /* with erf */
    ACTIVATION_GELU_TANH,
    ACTIVATION_SILU,
    ACTIVATION_TANH,
} Activation;

/* In these, the result may be stored over an input. */
void kernel_activate(Activation activation, const float *x, float *y, size_t n);
void kernel_add(const float *a, const float *b, float *y, size_t n);
void kernel_multiply(const float *a, const float *b, float *y, size_t n);
void kernel_scale(const float *x, float factor, float *y, size_t n);

/* y = a_factor * a + b_factor * b + constant. */
typedef struct {
    float a_factor, b_factor, constant;
} Blend;
void kernel_blend(Blend blend, const float *a, const float *b, float *y, size_t n);

/* y = exp(x - top), where no x is above `top`. */
void kernel_exp(const float *x, float top, float *y, size_t n);

/* Multiplies `gradient` by the activation's derivative at x. */
void kernel_slope(Activation activation, const float *x, float *gradient, size_t n);

/* Zeroes a share `rate` < 1 of x and scales up the rest. Only the key and the index say which. */
void kernel_dropout(const float *x, float rate, uint32_t key, float *y, size_t n);

/* One step of Adam, with its corrections for bias folded into `epsilon` and `rate`. */
typedef struct {
    float scale;                    /* of the gradient */
    float mean_share, square_share; /* that it gets in each running average */
    float epsilon, rate;
    float kept; /* of the values, after weight decay */
} AdamStep;

/* Updates the averages and the values, and clears the gradients. */
void kernel_adam(const AdamStep *step, float *gradients, float *means, float *squares,
                 float *values, size_t n);

double kernel_sum(const float *x, size_t n);
double kernel_dot(const float *a, const float *b, size_t n);

/* `weight` and `bias` may be NULL. Accurate far from zero. A variance that overflows gives NaN. */
void kernel_layer_norm(const float *x, const float *weight, const float *bias, float eps, float *y,
                       size_t n);
void kernel_rms_norm(const float *x, const float *weight, float eps, float *y, size_t n);

/*
 * In place. -inf becomes exactly 0, and no result is subnormal. If every value is -inf, all become
 * 0 and the result is false. +inf or NaN makes NaN.
 */
bool kernel_softmax(float *x, size_t n);

/* log(sum(exp(x))), without overflow. */
float kernel_log_sum_exp(const float *x, size_t n);

/* -sum(p log p), taking 0 log 0 as 0. */
float kernel_entropy(const float *p, size_t n);

bool kernel_all_finite(const float *x, size_t n);

/* Between float32 and stored, little-endian values. Narrowing rounds to nearest even. */
void kernel_widen(DType dtype, const void *stored, float *y, size_t n);
void kernel_narrow_f16(const float *x, void *stored, size_t n);

/* Products of activations, on the calling thread, into c (M, N). The gradients use the last two. */
void kernel_product_transposed(View a, View b, float scale, View c); /* scale (M, K) (N, K)^T */
void kernel_product(View a, View b, View c);                         /* (M, K) (K, N) */
void kernel_add_product(View a, View b, View c);                     /* c + (M, K) (K, N) */
void kernel_add_outer_products(View a, View b, View c);              /* c + (K, M)^T (K, N) */
