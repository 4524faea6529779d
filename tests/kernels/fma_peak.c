/* Prints the rate of float32 multiply-adds that nothing holds up, in GFLOP/s: fma_peak [THREADS] */
#include <stdio.h>
#include <stdlib.h>

#include "core/base/clock.h"
#include "core/base/pool.h"
#include "core/kernels/kernels.h"

#if defined(__x86_64__)
#include "core/kernels/avx2/vec.h"
#define SIMD_NAME "avx2"
#elif defined(__aarch64__)
#include "core/kernels/neon/vec.h"
#define SIMD_NAME "neon"
#endif

enum { N_STEPS = 100000, N_TRIALS = 200, TASKS_PER_THREAD = 8, MAX_THREADS = 1024 };

#ifdef SIMD_NAME
#include "core/kernels/simd/common.h"

/* Enough to cover the latency of every unit, and few enough to stay in registers. */
enum { N_CHAINS = 96 / LANES };

SIMD static void spin(void *context, size_t task, size_t worker) {
    (void)context, (void)worker;
    Vec sums[N_CHAINS], factor = vec_set(0.5F), term = vec_set((float)task + 1);
    UNROLLED
    for (size_t i = 0; i < N_CHAINS; i++)
        sums[i] = term * (float)i;
    for (size_t step = 0; step < N_STEPS; step++) {
        UNROLLED
        for (size_t i = 0; i < N_CHAINS; i++)
            sums[i] = vec_fma(term, factor, sums[i]);
    }
    UNROLLED
    for (size_t i = 0; i < N_CHAINS; i++)
        term += sums[i];
    volatile float result = vec_sum(term);
    (void)result;
}

/* The best of many short trials, since whatever else runs can only slow one down. */
static double measure(Pool *pool) {
    size_t n_tasks = pool_width(pool) * TASKS_PER_THREAD;
    double best = INFINITY;
    for (int trial = 0; trial < N_TRIALS; trial++) {
        double start = clock_now();
        pool_for(pool, n_tasks, spin, NULL);
        best = fmin(best, clock_now() - start);
    }
    return 2e-9 * N_STEPS * N_CHAINS * LANES * (double)n_tasks / best;
}
#endif

int main(int argc, char **argv) {
    char *end = "";
    unsigned long n_threads = argc > 1 ? strtoul(argv[1], &end, 10) : 1;
    if (argc > 2 || *end || n_threads < 1 || n_threads > MAX_THREADS) {
        fprintf(stderr, "usage: fma_peak [THREADS], from 1 to %d\n", MAX_THREADS);
        return 2;
    }
    Error error = {.message = "This processor has neither AVX2 with FMA nor NEON."};
#ifdef SIMD_NAME
    Pool *pool = kernels_select(SIMD_NAME, &(Error){0}) ? pool_create(n_threads, &error) : NULL;
    if (pool) {
        printf("%.1f\n", measure(pool));
        pool_free(pool);
        return 0;
    }
#endif
    fprintf(stderr, "%s\n", error.message);
    return 1;
}
