/*
 * Times each kernel on one thread in every table. The tables take turns, and the best trial counts,
 * so that the ratios mean something on a busy machine. usage: kernel_bench [PART_OF_A_NAME]
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/arena.h"
#include "core/base/clock.h"
#include "core/base/random.h"
#include "core/base/size.h"
#include "core/kernels/kernels.h"
#include "core/kernels/matrix.h"

/* Weights are taken in turn from a store too large for the caches, as a model's are. */
#define STORE_SIZE (256 * MIB)
#define N_FLOATS (2 * MIB)
#define SECONDS_A_CASE 0.4

static char *store;
static float *x, *y, *quantized, *probabilities;

typedef struct Case {
    const char *name;
    void (*run)(const struct Case *c);
    size_t m, n, k; /* m x n values; a product has depth k */
    int option;
} Case;

static Matrix next_matrix(const Case *c) {
    static size_t used;
    Matrix matrix = {c->n, c->k, (DType)c->option};
    used = used + matrix_size(&matrix) <= STORE_SIZE ? used : 0;
    matrix.data = store + used;
    used += matrix_size(&matrix);
    return matrix;
}

static void quantize(const Case *c) {
    for (size_t row = 0; row < c->m; row++)
        kernels.quantize(x + row * c->n, c->n, quantized + row * matrix_quantized_width(c->n));
}

static void multiply(const Case *c, Activation activation) {
    Matrix matrix = next_matrix(c);
    View input = view_of(x, c->m, c->k);
    if (matrix.dtype == DTYPE_INT8) {
        quantize(&(Case){.m = c->m, .n = c->k});
        input = view_of(quantized, c->m, matrix_quantized_width(c->k));
    }
    matrix_apply(NULL, &matrix, input, &(Epilogue){x, activation}, view_of(y, c->m, c->n));
}

static void linear(const Case *c) {
    multiply(c, ACTIVATION_NONE);
}

static void linear_gelu(const Case *c) {
    multiply(c, ACTIVATION_GELU);
}

static void pack(const Case *c) {
    Case shape = {.n = c->m, .k = c->n};
    Matrix source = next_matrix(&shape), matrix = next_matrix(&shape);
    matrix_pack(NULL, &matrix, source.data, c->option ? 1 : c->n, c->option ? c->m : 1);
}

/* One head, as it lies among the others. */
static View head(float *data, size_t n_rows, size_t d_head) {
    return (View){data, n_rows, d_head, 36 * d_head};
}

static void scores(const Case *c) {
    kernel_product_transposed(head(x, c->m, c->k), head(x + 12 * c->k, c->n, c->k), 0.125F,
                              view_of(y, c->m, c->n));
}

static void mix(const Case *c) {
    kernel_product(view_of(probabilities, c->m, c->k), head(x, c->k, c->n), head(y, c->m, c->n));
}

/* Decoding finds a layer's keys and values in memory: m heads, with n positions of width k. */
static View next_cache(const Case *c) {
    return view_of(next_matrix(&(Case){.n = c->n, .k = c->m * c->k}).data, c->n, c->m * c->k);
}

static void decode_scores(const Case *c) {
    View keys = next_cache(c);
    for (size_t i = 0; i < keys.n_cols; i += c->k)
        kernel_product_transposed(view_of(x + i, 1, c->k), view_cols(keys, i, c->k), 0.125F,
                                  view_of(y, 1, c->n));
}

static void decode_mix(const Case *c) {
    View values = next_cache(c);
    for (size_t i = 0; i < values.n_cols; i += c->k)
        kernel_product(view_of(probabilities, 1, c->n), view_cols(values, i, c->k),
                       view_of(y + i, 1, c->k));
}

static void activate(const Case *c) {
    kernels.activate((Activation)c->option, x, y, c->m * c->n);
}

static void softmax(const Case *c) {
    for (size_t i = 0; i < c->m * c->n; i += c->n)
        kernels.softmax(memcpy(y + i, x + i, c->n * sizeof *y), c->n);
}

static void layer_norm(const Case *c) {
    for (size_t i = 0; i < c->m * c->n; i += c->n)
        kernels.layer_norm(x + i, x, x, 1e-5F, y + i, c->n);
}

static void write_rows(const Case *c, const float *values) {
    char *out = (char *)y;
    for (size_t i = 0; i < c->m * c->n; i += c->n)
        out = kernels.write_decimals(out, values + i, c->n, c->option);
}

static void write_weights(const Case *c) {
    write_rows(c, probabilities);
}

static void write_states(const Case *c) {
    write_rows(c, x);
}

static const Case CASES[] = {
    {"linear", linear, 1, 3072, 768},
    {"linear", linear, 4, 3072, 768},
    {"linear", linear, 16, 3072, 768},
    {"linear", linear, 128, 3072, 768},
    {"linear", linear, 512, 3072, 768},
    {"linear", linear, 128, 768, 3072},
    {"linear", linear, 128, 1536, 384},
    {"linear gelu", linear_gelu, 128, 1536, 384},
    {"linear f16", linear, 1, 3072, 768, DTYPE_F16},
    {"linear f16", linear, 128, 3072, 768, DTYPE_F16},
    {"linear bf16", linear, 1, 3072, 768, DTYPE_BF16},
    {"linear bf16", linear, 128, 3072, 768, DTYPE_BF16},
    {"linear int8", linear, 1, 3072, 768, DTYPE_INT8},
    {"linear int8", linear, 8, 3072, 768, DTYPE_INT8},
    {"linear int8", linear, 16, 3072, 768, DTYPE_INT8},
    {"linear int8", linear, 128, 3072, 768, DTYPE_INT8},
    {"linear int8", linear, 128, 768, 3072, DTYPE_INT8},
    {"linear int8", linear, 128, 384, 384, DTYPE_INT8},
    {"linear int8 gelu", linear_gelu, 128, 1536, 384, DTYPE_INT8},
    {"quantize to int8", quantize, 32, 768},
    {"scores, decoding", decode_scores, 12, 512, 64},
    {"scores", scores, 16, 16, 64},
    {"scores", scores, 96, 128, 32},
    {"scores", scores, 96, 512, 64},
    {"mix, decoding", decode_mix, 12, 512, 64},
    {"mix", mix, 16, 64, 16},
    {"mix", mix, 96, 32, 128},
    {"mix", mix, 96, 64, 512},
    {"pack", pack, 3072, 768},
    {"pack transposed", pack, 3072, 768, 0, true},
    {"gelu", activate, 8, 3072, 0, ACTIVATION_GELU},
    {"gelu tanh", activate, 8, 3072, 0, ACTIVATION_GELU_TANH},
    {"softmax", softmax, 96, 128},
    {"softmax", softmax, 96, 512},
    {"layer norm", layer_norm, 32, 768},
    {"write weights", write_weights, 128, 128, 0, DECIMAL_EXACT},
    {"write weights, 4 places", write_weights, 128, 128, 0, 4},
    {"write states", write_states, 32, 768, 0, DECIMAL_EXACT},
};

/* Which stands still while another program has the core. */
static double processor_seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static void report(const Case *c) {
    static const char *const tables[] = {"plain", "openblas", "avx2", "avx512", "neon"};
    double best[COUNT_OF(tables)], spent[COUNT_OF(tables)] = {0};
    for (size_t t = 0; t < COUNT_OF(tables); t++)
        best[t] = INFINITY; /* as it stays for those that this processor lacks */
    for (double end = clock_now() + SECONDS_A_CASE; clock_now() < end;) {
        for (size_t t = 0; t < COUNT_OF(tables); t++) {
            if (spent[t] > SECONDS_A_CASE / 2 || !kernels_select(tables[t], &(Error){0}))
                continue;
            double start = processor_seconds();
            c->run(c);
            double seconds = processor_seconds() - start;
            spent[t] += seconds;
            best[t] = fmin(best[t], seconds);
        }
    }
    printf("%-24s %5zu %5zu %5zu ", c->name, c->m, c->n, c->k);
    double n_values = (double)(c->m * c->n);
    for (size_t t = 0; t < COUNT_OF(tables); t++)
        if (isfinite(best[t]))
            printf("%9s %6.2f", tables[t],
                   c->k ? 2e-9 * n_values * (double)c->k / best[t] : 1e9 * best[t] / n_values);
    puts(c->k ? "  GFLOP/s" : "  ns a value");
}

int main(int argc, char **argv) {
    Error error = {0};
    Arena arena = {.error = &error};
    store = arena_alloc(&arena, STORE_SIZE, 1);
    x = ARENA_NEW(&arena, float, N_FLOATS);
    y = ARENA_NEW(&arena, float, N_FLOATS);
    quantized = ARENA_NEW(&arena, float, N_FLOATS);
    probabilities = ARENA_NEW(&arena, float, N_FLOATS);
    if (!probabilities) {
        fprintf(stderr, "%s\n", error.message);
        return EXIT_FAILURE;
    }
    memset(store, 0x3C, STORE_SIZE); /* a small, normal number in every dtype */
    Random random;
    random_seed(&random, 1);
    random_fill_normal(&random, x, N_FLOATS);
    for (size_t i = 0; i < N_FLOATS; i++)
        probabilities[i] = expf(-18 * random_uniform(&random));
    for (size_t i = 0; i < COUNT_OF(CASES); i++)
        if (argc < 2 || strstr(CASES[i].name, argv[1]))
            report(&CASES[i]);
    arena_free(&arena);
    return EXIT_SUCCESS;
}
