/*
 * The formatter of plain/digits.c, eight floats at a time and with the same text.
 *
 * A float becomes sixteen characters in fixed places: its nine digits, its exponent's two, and
 * the punctuation. One byte shuffle, chosen by sign, exponent and digit count, puts them in order.
 * The odd float that does not fit this scheme goes to the plain one.
 */
#ifdef __x86_64__

#include <string.h>

#include "core/base/size.h"
#include "core/kernels/avx2/vec.h"
#include "core/kernels/kernels.h"
#include "core/kernels/plain/digits.h"
#include "core/kernels/simd/common.h"

enum {
    N_DIGITS = 9,
    TEXT_SIZE = 16,
    LONG_EXPONENT = 10, /* from here on, in either direction, all exponents are laid out alike */
    N_EXPONENTS = 2 * LONG_EXPONENT + 1,
    N_LAYOUTS = 2 * N_EXPONENTS * N_DIGITS,
    BATCH = 8 * LANES, /* each step runs over this many before the next, to hide its latency */
};

/* The sixteen places: A to I are the digits, and X and Y the exponent's. */
static const char PLACES[] = "BCDEFGHIAXY0.-e,";

static _Alignas(TEXT_SIZE) uint8_t layout_orders[N_LAYOUTS][TEXT_SIZE];
static uint8_t layout_sizes[N_LAYOUTS];

/* Eight values as count * 10^power. */
typedef struct {
    Bits count, power, is_negative, is_odd;
} Decimals;

typedef struct {
    __m128i places[LANES]; /* of values 0, 4, 1, 5, 2, 6, 3, 7 */
    uint32_t layouts[LANES];
} Spelled;

/* Learns a layout from the plain formatter, by having it write the names of the places. */
static void prepare_layout(size_t layout) {
    int exponent = (int)(layout / N_DIGITS % N_EXPONENTS) - LONG_EXPONENT;
    char text[2 * TEXT_SIZE];
    char *end = digits_lay_out(text, layout >= N_LAYOUTS / 2, "ABCDEFGHI",
                               (int)(layout % N_DIGITS) + 1, exponent);
    if (exponent < DIGITS_LOWEST_FIXED || exponent > DIGITS_HIGHEST_FIXED)
        end[-2] = 'Y';
    if (exponent == -LONG_EXPONENT || exponent == LONG_EXPONENT)
        end[-3] = 'X';
    layout_sizes[layout] = (uint8_t)(end - text);
    for (size_t i = 0; i < layout_sizes[layout]; i++)
        layout_orders[layout][i] = (uint8_t)(strchr(PLACES, text[i]) - PLACES);
}

static inline double gap_of(const float *value) {
    uint32_t bits;
    memcpy(&bits, value, sizeof bits);
    return digits_gaps[bits >> 23 & 0xFF];
}

SIMD_INLINE __m128i shortest_counts(__m128i mantissas, const float values[4]) {
    /* Four loads, as a gather instruction is slower on most processors. */
    __m256d gap = {gap_of(values), gap_of(values + 1), gap_of(values + 2), gap_of(values + 3)};
    __m256d exact = gap * _mm256_cvtepi32_pd(mantissas);
    __m256d tens = _mm256_round_pd(exact * 0.1, _MM_FROUND_NINT | _MM_FROUND_NO_EXC) * 10;
    __m256d distance = _mm256_andnot_pd(_mm256_set1_pd(-0.0), tens - exact);
    return _mm256_cvtpd_epi32(_mm256_blendv_pd(exact, tens, distance - gap * DIGITS_REACH));
}

SIMD_INLINE Decimals shortest(const float *values) {
    enum { HIDDEN_BIT = 1 << 23, ONE = 127 };
    Bits bits = (Bits)vec_load(values), exponent = bits >> 23 & 0xFF;
    Bits mantissa = (bits & (HIDDEN_BIT - 1)) | HIDDEN_BIT;
    __m128i low = shortest_counts(_mm256_castsi256_si128((__m256i)mantissa), values);
    __m128i high = shortest_counts(_mm256_extracti128_si256((__m256i)mantissa, 1), values + 4);
    /* A power of two has a lopsided range, which makes no difference from 2^-12 to 2^23. */
    Bits is_lopsided = (mantissa == HIDDEN_BIT) & ((exponent < ONE - 12) | (exponent > ONE + 23));
    return (Decimals){
        .count = (Bits)_mm256_set_m128i(high, low) & ~(bits == 0),
        .power = (exponent - DIGITS_BIAS) * DIGITS_LOG10_2 >> DIGITS_LOG_SHIFT,
        .is_negative = bits >> 31,
        .is_odd = (is_lopsided | (exponent == 0) | (exponent == 0xFF)) & ~(bits == 0),
    };
}

SIMD_INLINE Decimals rounded(const float *values, int decimals) {
    Vec value = vec_load(values), magnitude = vec_abs(value);
    double factor = DIGITS_POWERS[decimals];
    __m128i low = _mm256_cvtpd_epi32(_mm256_cvtps_pd(_mm256_castps256_ps128(magnitude)) * factor);
    __m128i high =
        _mm256_cvtpd_epi32(_mm256_cvtps_pd(_mm256_extractf128_ps(magnitude, 1)) * factor);
    Bits count = (Bits)_mm256_set_m128i(high, low); /* negative if it did not fit, or is NaN */
    return (Decimals){
        .count = count,
        .power = (Bits){0} - decimals,
        .is_negative = (value < 0) & (count > 0),
        .is_odd = (count < 0) | (count > 999999999),
    };
}

/* Appends `n` zeros to each count that has room for them. */
SIMD_INLINE void pad(Decimals *d, int n) {
    Bits has_room = d->count < (int32_t)DIGITS_POWERS[N_DIGITS - n];
    d->count = (Bits)vec_select(
        has_room,
        (Vec)_mm256_mullo_epi32((__m256i)d->count, _mm256_set1_epi32((int32_t)DIGITS_POWERS[n])),
        (Vec)d->count);
    d->power -= has_room & n;
}

typedef uint16_t Halves __attribute__((vector_size(sizeof(Bits))));

/* x * multiplier / 2^(16 + shift): a division, exact in the range where each is used. */
SIMD_INLINE Halves divide(Halves x, short multiplier, int shift) {
    return (Halves)_mm256_mulhi_epu16((__m256i)x, _mm256_set1_epi16(multiplier)) >> shift;
}

SIMD_INLINE Halves times(Halves x, short factor) {
    return (Halves)_mm256_mullo_epi16((__m256i)x, _mm256_set1_epi16(factor));
}

/* Numbers below 100 as two bytes, tens first: (x - 10 tens) * 256 + tens. */
SIMD_INLINE __m256i split_pairs(Halves x) {
    return (__m256i)((x << 8) - times(divide(x, 6554, 0), 2559));
}

SIMD_INLINE Bits divide_by_10000(Bits x) {
    const __m256i multiplier = _mm256_set1_epi32(1759218605); /* 2^44 / 10000, rounded up */
    __m256i even = _mm256_mul_epu32((__m256i)x, multiplier);
    __m256i odd = _mm256_mul_epu32(_mm256_srli_epi64((__m256i)x, 32), multiplier);
    return (Bits)_mm256_blend_epi32(_mm256_srli_epi64(even, 32), odd, 0xAA) >> 12;
}

/* The place, from 1 to 8, of the last digit after A that is not 0; or 0. */
SIMD_INLINE Bits last_digit(__m256i bcfg, __m256i dehi) {
    const __m256i zero = _mm256_setzero_si256();
    __m256i last = _mm256_max_epu8(_mm256_cmpgt_epi8(bcfg, zero) & _mm256_set1_epi32(0x06050201),
                                   _mm256_cmpgt_epi8(dehi, zero) & _mm256_set1_epi32(0x08070403));
    last = _mm256_max_epu8(last, _mm256_slli_epi32(last, 16));
    return (Bits)_mm256_max_epu8(last, _mm256_slli_epi32(last, 8)) >> 24;
}

/* Takes counts of exactly nine digits, or 0. */
SIMD_INLINE void spell(Decimals d, Spelled *spelled) {
    /* The remainders are below 2^16, so they come out right in 16 bits. */
    Bits abcde = divide_by_10000(d.count);
    Halves a = divide((Halves)(abcde >> 4), 6711, 6);
    Bits bcde = (Bits)((Halves)abcde - times(a, 10000));
    Bits fghi = (Bits)((Halves)d.count - times((Halves)abcde, 10000));
    Halves fours =
        (Halves)_mm256_blend_epi16((__m256i)bcde, _mm256_slli_epi32((__m256i)fghi, 16), 0xAA);
    Halves hundreds = divide(fours, 5243, 3);
    __m256i bcfg = split_pairs(hundreds), dehi = split_pairs(fours - times(hundreds, 100));

    __m256i exponent = (__m256i)((d.power + (N_DIGITS - 1)) & (d.count > 0));
    Bits kind = (Bits)_mm256_max_epi32(_mm256_min_epi32(exponent, _mm256_set1_epi32(LONG_EXPONENT)),
                                       _mm256_set1_epi32(-LONG_EXPONENT)) +
                LONG_EXPONENT;
    Bits layout = (kind + (d.is_negative & N_EXPONENTS)) * N_DIGITS + last_digit(bcfg, dehi);
    vec_store(spelled->layouts, (Vec)layout);

    const __m256i zeros = _mm256_set1_epi8('0');
    const __m256i marks = _mm256_set1_epi32('.' | '-' << 8 | 'e' << 16 | ',' << 24);
    __m256i xy = split_pairs((Halves)_mm256_abs_epi32(exponent));
    __m256i axy0 = (__m256i)a | _mm256_slli_epi32(xy, 8) | zeros;
    __m256i heads[] = {_mm256_unpacklo_epi16(bcfg | zeros, dehi | zeros),
                       _mm256_unpackhi_epi16(bcfg | zeros, dehi | zeros)};
    __m256i tails[] = {_mm256_unpacklo_epi32(axy0, marks), _mm256_unpackhi_epi32(axy0, marks)};
    UNROLLED
    for (size_t i = 0; i < 2; i++) {
        vec_store(spelled->places + 4 * i, (Vec)_mm256_unpacklo_epi64(heads[i], tails[i]));
        vec_store(spelled->places + 4 * i + 2, (Vec)_mm256_unpackhi_epi64(heads[i], tails[i]));
    }
}

SIMD_INLINE char *put(char *out, const Spelled *spelled, size_t lane) {
    uint32_t layout = spelled->layouts[lane];
    __m128i order = _mm_load_si128((const __m128i *)layout_orders[layout]);
    _mm_storeu_si128((__m128i *)out,
                     _mm_shuffle_epi8(spelled->places[lane % 4 * 2 + lane / 4], order));
    return out + layout_sizes[layout];
}

/* Writes n values, at most BATCH, but reads up to the next multiple of LANES. */
SIMD static char *write_batch(char *out, const float *values, size_t n, int decimals) {
    Decimals numbers[BATCH / LANES];
    Spelled spelled[BATCH / LANES];
    size_t n_vectors = size_div_up(n, LANES);
    for (size_t v = 0; v < n_vectors; v++)
        numbers[v] = decimals == DECIMAL_EXACT ? shortest(values + v * LANES)
                                               : rounded(values + v * LANES, decimals);
    for (size_t v = 0; v < n_vectors; v++) {
        if (decimals != DECIMAL_EXACT) /* the shortest counts have seven digits or more */
            pad(&numbers[v], 4), pad(&numbers[v], 4);
        pad(&numbers[v], 2), pad(&numbers[v], 1);
    }
    for (size_t v = 0; v < n_vectors; v++)
        spell(numbers[v], &spelled[v]);
    for (size_t v = 0; v < n_vectors; v++, values += LANES, n -= LANES) {
        int odd = _mm256_movemask_ps((Vec)numbers[v].is_odd);
        if (odd == 0 && n >= LANES) {
            UNROLLED
            for (size_t lane = 0; lane < LANES; lane++)
                out = put(out, &spelled[v], lane);
        } else {
            for (size_t lane = 0; lane < size_min(n, LANES); lane++)
                out = odd >> lane & 1 ? digits_write(out, values + lane, 1, decimals)
                                      : put(out, &spelled[v], lane);
        }
    }
    return out;
}

SIMD_INLINE bool are_zeros(const float *values) {
    __m256i bits = (__m256i)vec_load(values);
    return _mm256_testz_si256(bits, bits);
}

SIMD static char *write_decimals(char *out, const float *values, size_t n, int decimals) {
    for (size_t step; n >= LANES; values += step, n -= step) {
        if (are_zeros(values)) { /* half of all weights, under a causal mask */
            step = LANES;
            out = mempcpy(out, "0,0,0,0,0,0,0,0,", TEXT_SIZE);
        } else {
            step = size_min(n - n % LANES, BATCH);
            out = write_batch(out, values, step, decimals);
        }
    }
    float tail[LANES] = {0};
    return n > 0 ? write_batch(out, memcpy(tail, values, n * sizeof *tail), n, decimals) : out;
}

void avx2_install_digits(Kernels *table) {
    for (size_t layout = 0; layout < N_LAYOUTS; layout++)
        prepare_layout(layout);
    table->write_decimals = write_decimals;
}

#endif
