/* The vector code of simd/, compiled for NEON, which every AArch64 processor has. */
#ifdef __aarch64__

#include "core/kernels/neon/vec.h"
#include "core/kernels/simd/products.h"
#include "core/kernels/simd/vectors.h"

/* Our products are checked under emulation, which says nothing of speed: "auto" leaves them out. */
const InstructionSet NEON = {
    .name = "neon", .install_vectors = simd_install_vectors, .products = &SIMD_PRODUCTS};

#endif
