// Whole numbers kept in 16 bits, for the float build.
#pragma once

#include "simd/vec.h"

typedef int16_t shorts __attribute__((vector_size(2 * LANES), aligned(2), may_alias));

INLINE void store_shorts(int16_t *to, vec x) {
    *(shorts *)to = __builtin_convertvector(__builtin_convertvector(x, ivec), shorts);
}

// GCC would widen the two halves apart.
INLINE vec load_shorts(const int16_t *from) {
#if VEC_BYTES == 64
    return _mm512_cvtepi32_ps(_mm512_cvtepi16_epi32(_mm256_loadu_si256((const __m256i *)from)));
#elif VEC_BYTES == 32
    return _mm256_cvtepi32_ps(_mm256_cvtepi16_epi32(_mm_loadu_si128((const __m128i *)from)));
#else
    return __builtin_convertvector(__builtin_convertvector(*(const shorts *)from, ivec), vec);
#endif
}
