/* The vector code of simd/, compiled for AVX2. */
#ifdef __x86_64__

#include <cpuid.h>

#include "core/kernels/avx2/vec.h"
#include "core/kernels/simd/products.h"
#include "core/kernels/simd/vectors.h"

static bool is_supported(void) {
    unsigned eax, ebx, ecx, edx;
    __builtin_cpu_init();
    /* Clang's __builtin_cpu_supports has no name for F16C. */
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
           __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
}

static void install_vectors(Kernels *table) {
    simd_install_vectors(table);
    avx2_install_digits(table);
    avx2_install_int8(table);
}

const InstructionSet AVX2 = {"avx2", is_supported, install_vectors, &SIMD_PRODUCTS,
                             .beats_openblas = true};

#endif
