// Packing chosen lanes to the front, for partitions. For the double build.
#pragma once

#include "simd/vec.h"

// Returns the lanes whose bit is set, in order, followed by arbitrary values.
INLINE vec chosen_lanes(vec x, unsigned bits) {
#if VEC_BYTES == 64
    return _mm512_maskz_compress_pd((__mmask8)bits, x);
#elif VEC_BYTES == 32
    // For each mask of four lanes, this lists the chosen 32-bit halves, one hex digit each.
    static const uint32_t halves[16] = {0x0,    0x10,     0x32,     0x3210,    0x54,   0x5410,
                                        0x5432, 0x543210, 0x76,     0x7610,    0x7632, 0x763210,
                                        0x7654, 0x765410, 0x765432, 0x76543210};
    __m256i shifts = _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28);
    __m256i order = _mm256_srlv_epi32(_mm256_set1_epi32((int)halves[bits & 15]), shifts);
    return (vec)_mm256_permutevar8x32_ps((__m256)x, order);
#else
    return (vec){x[~bits & 1], x[1]};
#endif
}

// Stores the chosen lanes. It writes a whole vector.
INLINE void store_chosen(double *to, vec x, unsigned bits) { vec_store(to, chosen_lanes(x, bits)); }

// Appends each of LANES integers to `chosen` if its bit is set, and otherwise to `others`.
INLINE void split_ints(const int32_t *from, unsigned bits, int32_t *chosen, int32_t *others) {
#if VEC_BYTES == 64
    __m256i x = _mm256_loadu_si256((const __m256i *)from);
    _mm256_storeu_si256((__m256i *)chosen, _mm256_maskz_compress_epi32((__mmask8)bits, x));
    _mm256_storeu_si256((__m256i *)others, _mm256_maskz_compress_epi32((__mmask8)~bits, x));
#else
    FOR_UNROLLED(lane, LANES) {
        *chosen = *others = from[lane];
        chosen += bits >> lane & 1;
        others += ~bits >> lane & 1;
    }
#endif
}
