// Products of 8-bit numbers on the tile, for the float build. Four bytes pass for one float, and
// the sums are 32-bit integers in the floats' place.
#pragma once

#include "simd/tile.h"

// The largest signed byte that may be multiplied, and how far an unsigned one may lie from 128.
// AVX2 adds pairs of products in 16 bits, and 2 (128 + 79) 79 still fits.
#define LARGEST_BYTE (VEC_BYTES == 32 ? 79 : 127)

// Whether add_byte_products may be used.
INLINE bool has_byte_products(void) {
    return VEC_BYTES == 32 || (VEC_BYTES == 64 && cpu_has_vnni());
}

// Unsigned bytes of the panel times signed bytes of the row.
TERM(add_byte_products) {
#if VEC_BYTES == 64
    // In assembly, because the intrinsic would need a build of its own for CPUs that have it.
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#elif VEC_BYTES == 32
    // In assembly, because the compiler would give the ones a register, and the tile would spill.
    static const __m256i ones = {0x1000100010001, 0x1000100010001, 0x1000100010001,
                                 0x1000100010001};
    vec pairs;
    __asm__("vpmaddubsw %3, %2, %1; vpmaddwd %4, %1, %1; vpaddd %1, %0, %0"
            : "+x"(sum), "=x"(pairs)
            : "x"(a), "x"(b), "m"(ones));
#else
    (void)a, (void)b;
#endif
    return sum;
}

// Whole numbers from -128 to 127.
INLINE void store_bytes(int8_t *to, vec x) {
#if VEC_BYTES == 32 // GCC would convert lane by lane.
    __m256i whole = _mm256_cvttps_epi32(x);
    __m128i halves =
        _mm_packs_epi32(_mm256_castsi256_si128(whole), _mm256_extracti128_si256(whole, 1));
    _mm_storeu_si64(to, _mm_packs_epi16(halves, halves));
#else
    typedef int8_t bytes __attribute__((vector_size(LANES)));
    bytes packed = __builtin_convertvector(__builtin_convertvector(x, ivec), bytes);
    memcpy(to, &packed, sizeof packed);
#endif
}

INLINE vec load_bytes(const int8_t *from) {
    vec x;
    memcpy(&x, from, sizeof x);
    return x;
}

INLINE int32_t sum_of_int_lanes(ivec x) {
#if VEC_BYTES == 64
    return _mm512_reduce_add_epi32((__m512i)x);
#elif VEC_BYTES == 32
    __m128i four =
        _mm_add_epi32(_mm256_castsi256_si128((__m256i)x), _mm256_extracti128_si256((__m256i)x, 1));
    __m128i two = _mm_add_epi32(four, _mm_unpackhi_epi64(four, four));
    return _mm_cvtsi128_si32(two) + _mm_extract_epi32(two, 1);
#else
    int32_t sum = 0;
    FOR_UNROLLED(lane, LANES) sum += x[lane];
    return sum;
#endif
}
