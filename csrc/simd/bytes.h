// Products of 8-bit numbers, for the float build. This is a capability of the CPU, and all that
// differs between CPUs stays in this file.
//
// Four bytes make a word, which stands in for one float in the tile's operands. One operand holds
// the signed values as they are. The other goes through `offset_bytes` first, because x86
// multiplies only unsigned bytes by signed ones. `offset_correction` removes that offset from a
// product.
#pragma once

#include "simd/tile.h"

// LARGEST_BYTE bounds the absolute value of both operands.
#if defined(__x86_64__) && VEC_BYTES == 64
#define BYTE_OFFSET 128
#define LARGEST_BYTE 127
INLINE bool has_byte_products(void) { return cpu_has_vnni(); }

TERM(add_byte_products) {
    // This is assembly, because the intrinsic would need a separate build for CPUs that have it.
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}
#elif defined(__x86_64__) && VEC_BYTES == 32
#define BYTE_OFFSET 128
#define LARGEST_BYTE 79 // AVX2 adds pairs of products in 16 bits, and 2 (128 + 79) 79 still fits.
INLINE bool has_byte_products(void) { return true; }

TERM(add_byte_products) {
    // This is assembly, because the compiler would keep `ones` in a register and spill the tile.
    static const __m256i ones = {0x1000100010001, 0x1000100010001, 0x1000100010001,
                                 0x1000100010001};
    vec pairs;
    __asm__("vpmaddubsw %3, %2, %1; vpmaddwd %4, %1, %1; vpaddd %1, %0, %0"
            : "+x"(sum), "=x"(pairs)
            : "x"(a), "x"(b), "m"(ones));
    return sum;
}

// Dot products have spare registers but are limited by loads, so this keeps `ones` in a register.
#define ADDS_BYTE_DOTS_APART
INLINE vec add_byte_dots(vec sum, vec offset, vec plain) {
    vec pairs;
    __asm__("vpmaddubsw %3, %2, %1; vpmaddwd %4, %1, %1; vpaddd %1, %0, %0"
            : "+x"(sum), "=&x"(pairs)
            : "x"(offset), "xm"(plain), "x"(_mm256_set1_epi16(1)));
    return sum;
}
#elif defined(__ARM_FEATURE_DOTPROD)
#define BYTE_OFFSET 0
#define LARGEST_BYTE 127
INLINE bool has_byte_products(void) { return true; }

TERM(add_byte_products) {
    // This is assembly, because GCC would copy the sums to change their type, and spill the tile.
    __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(a), "w"(b));
    return sum;
}
#else
#define BYTE_OFFSET 0
#define LARGEST_BYTE 127
INLINE bool has_byte_products(void) { return false; }

// This fallback computes the same in plain C. It is slower than floats.
TERM(add_byte_products) {
    typedef int8_t bytes __attribute__((vector_size(VEC_BYTES)));
    ivec sums = (ivec)sum;
    for (int j = 0; j < VEC_BYTES; j++) sums[j / 4] += ((bytes)a)[j] * ((bytes)b)[j];
    return (vec)sums;
}
#endif

#ifndef ADDS_BYTE_DOTS_APART
INLINE vec add_byte_dots(vec sum, vec offset, vec plain) {
    return add_byte_products(sum, offset, plain, (term_site){0});
}
#endif

INLINE void offset_bytes(int8_t *bytes, int64_t count) {
    for (int64_t j = 0; j < count; j++) bytes[j] ^= (int8_t)BYTE_OFFSET;
}

// Returns the correction to add to a product, given the sum of the bytes that were not offset.
INLINE int32_t offset_correction(int32_t plain_sum) { return -BYTE_OFFSET * plain_sum; }

// Stores the lanes as bytes. They must be integers from -128 to 127.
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

// Reads four floats for each lane, and leaves the j-th of them all in out[j]. Copying them together
// first would stall, because a load has to wait for the narrower stores that it spans.
INLINE void load_fours(const float *const *from, vec *out) {
    FOR_UNROLLED(i, 4) {
        const float *const *part = from + i * LANES / 4;
#if VEC_BYTES == 64
        out[i] = _mm512_insertf32x8(_mm512_castps256_ps512(_mm256_loadu2_m128(part[1], part[0])),
                                    _mm256_loadu2_m128(part[3], part[2]), 1);
#elif VEC_BYTES == 32
        out[i] = _mm256_loadu2_m128(part[1], part[0]);
#else
        out[i] = vec_load(part[0]);
#endif
    }
    vec_transpose(out, 4);
}

INLINE vec add_as_ints(vec a, vec b) { return (vec)((ivec)a + (ivec)b); }

// This many pairs of rows are multiplied at once. Their addresses have to fit in the registers.
#define BYTE_DOTS 4

// Computes the dot products of BYTE_DOTS pairs of rows. Each result is a vector whose lanes add up
// to the product. `length` is a multiple of VEC_BYTES.
INLINE void byte_dots(const int8_t *const *plain, const int8_t *const *offset, int64_t length,
                      vec *out) {
    vec sums[BYTE_DOTS] = {0};
    _Pragma("GCC unroll 2") for (int64_t j = 0; j < length; j += VEC_BYTES)
        FOR_UNROLLED(i, BYTE_DOTS) sums[i] =
            add_byte_dots(sums[i], load_bytes(offset[i] + j), load_bytes(plain[i] + j));
    FOR_UNROLLED(i, BYTE_DOTS) out[i] = sums[i];
}

// Rows of small norm, called short, can be multiplied faster. A row's two "halves" are the first
// two and the last two bytes of all its words. If each half has a norm of at most SHORT_HALF, then
// by the Cauchy-Schwarz inequality each half of a product fits in 16 bits, and AVX2 need not widen
// its sums. Partial sums may wrap around, since they start from the plain row's `short_correction`.
#if defined(__x86_64__) && VEC_BYTES == 32
#define HAS_SHORT_PRODUCTS true
#define SHORT_HALF 181.0f

INLINE int32_t short_correction(int32_t first_half_sum, int32_t second_half_sum) {
    return (int32_t)((uint16_t)offset_correction(first_half_sum) |
                     (uint32_t)offset_correction(second_half_sum) << 16);
}

TERM(add_short_products) {
    vec pairs; // This is assembly, because the compiler would reorder the sums and spill the tile.
    __asm__("vpmaddubsw %3, %2, %1; vpaddw %1, %0, %0" : "+x"(sum), "=x"(pairs) : "x"(a), "x"(b));
    return sum;
}

INLINE ivec short_total(vec sums) {
    return (ivec)_mm256_madd_epi16((__m256i)sums, _mm256_set1_epi16(1));
}
#else
#define HAS_SHORT_PRODUCTS false
// Any row would do here. This limit keeps squared norms and products below 2^23, at any length.
#define SHORT_HALF 1500.0f
#define add_short_products add_byte_products

INLINE int32_t short_correction(int32_t first_half_sum, int32_t second_half_sum) {
    return offset_correction(first_half_sum + second_half_sum);
}

INLINE ivec short_total(vec sums) { return (ivec)sums; }
#endif

// Coordinate j is in the second half if j & 2 is set.
INLINE mask in_first_half(void) {
    return lanes_equal(__builtin_convertvector(lane_numbers() & 2, vec), splat(0));
}

// Returns a row's `short_correction`, given the sums of its bytes in each lane.
INLINE int32_t short_correction_of(vec sums) {
    int32_t first = (int32_t)sum_of_lanes(vec_where(in_first_half(), sums, splat(0)));
    return short_correction(first, (int32_t)sum_of_lanes(sums) - first);
}

// Multiplies a panel of offset short rows by plain rows. `short_total` converts the sums.
INLINE void short_byte_tile(tile sums, tile_shape shape, const float *panel,
                            const float *const *rows, const int32_t *corrections, int64_t n_words) {
    FOR_TILE(shape, r, v) sums[r][v] = (vec)splat_int(corrections[r]);
    tile_accumulate(sums, add_short_products, NULL, shape, panel, rows, n_words);
}
