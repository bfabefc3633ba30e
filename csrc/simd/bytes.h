// Products of 8-bit numbers on the tile, for the float build. Four bytes pass for one float, and
// the sums are 32-bit integers in the floats' place.
#pragma once

#include "simd/tile.h"

// Whether add_byte_products may be used.
INLINE bool has_byte_products(void) { return VEC_BYTES == 64 && cpu_has_vnni(); }

// Unsigned bytes of the panel times signed bytes of the row. In assembly, because the intrinsic
// would need a build of its own for CPUs that have it.
TERM(add_byte_products) {
#if VEC_BYTES == 64
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#else
    (void)a, (void)b;
#endif
    return sum;
}

// Whole numbers from -128 to 127.
INLINE void store_bytes(int8_t *to, vec x) {
    typedef int8_t bytes __attribute__((vector_size(LANES)));
    bytes packed = __builtin_convertvector(__builtin_convertvector(x, ivec), bytes);
    memcpy(to, &packed, sizeof packed);
}

INLINE vec load_bytes(const int8_t *from) {
    vec x;
    memcpy(&x, from, sizeof x);
    return x;
}

INLINE int32_t sum_of_int_lanes(ivec x) {
#if VEC_BYTES == 64
    return _mm512_reduce_add_epi32((__m512i)x);
#else
    int32_t sum = 0;
    FOR_UNROLLED(lane, LANES) sum += x[lane];
    return sum;
#endif
}
