/* The vector code of simd/, compiled for AVX-512. Float text stays AVX2's. */
#ifdef __x86_64__

#include "core/kernels/avx512/vec.h"
#include "core/kernels/simd/products.h"
#include "core/kernels/simd/vectors.h"

static bool is_supported(void) {
    return AVX2.is_supported() && AVX512_HAS("avx512f") && AVX512_HAS("avx512dq") &&
           AVX512_HAS("avx512bw") && AVX512_HAS("avx512vl");
}

static void install_vectors(Kernels *table) {
    AVX2.install_vectors(table);
    simd_install_vectors(table);
    avx512_install_int8(table);
    if (AVX512_HAS("avx512vnni"))
        avx512_install_vnni(table);
}

const InstructionSet AVX512 = {"avx512", is_supported, install_vectors, &SIMD_PRODUCTS,
                               .beats_openblas = true};

#endif
