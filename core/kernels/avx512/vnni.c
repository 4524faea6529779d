/* int8 for AVX-512 with VNNI, which adds a quad's products to a 32-bit lane in one instruction. */
#ifdef __x86_64__

#include "core/kernels/int8.h"

#include "core/kernels/avx512/vec.h"
#include "core/kernels/simd/common.h"

#define DOTS AVX512_TARGET(",avx512vnni")
#define DOTS_INLINE static inline __attribute__((always_inline)) DOTS

typedef Bits Dots;

DOTS_INLINE Dots dots_start(const InputBlock *block) {
    return bits_load_one(&block->start);
}

DOTS_INLINE Dots dots_add(Dots dots, Bits weights, Bits inputs) {
    return (Dots)_mm512_dpbusd_epi32((__m512i)dots, (__m512i)weights, (__m512i)inputs);
}

DOTS_INLINE Bits dots_total(Dots dots) {
    return dots;
}

#include "core/kernels/simd/int8.h"

void avx512_install_vnni(Kernels *table) {
    table->int8 = &INT8_PANELS;
}

#endif
