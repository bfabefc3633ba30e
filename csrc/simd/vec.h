// Vectors. lanewise.h has their types, and what works on each lane by itself. This adds what moves
// values between lanes: lists, lookups, transposes and folds.
#pragma once

#include "simd/lanewise.h"

// SET_BITS lists the positions of a byte's set bits, lowest first, in one byte each. The numbered
// macros expand it for consecutive values, to fill a table.
#define SET_BIT(byte, i)                                                                           \
    (((byte) >> (i) & 1ull) * (i) << 8 * __builtin_popcount((byte) % (1 << (i))))
#define SET_BITS(b)                                                                                \
    (SET_BIT(b, 1) | SET_BIT(b, 2) | SET_BIT(b, 3) | SET_BIT(b, 4) | SET_BIT(b, 5) |               \
     SET_BIT(b, 6) | SET_BIT(b, 7))
#define SET_BITS_4(b) SET_BITS(b), SET_BITS(b + 1), SET_BITS(b + 2), SET_BITS(b + 3)
#define SET_BITS_16(b) SET_BITS_4(b), SET_BITS_4(b + 4), SET_BITS_4(b + 8), SET_BITS_4(b + 12)
#define SET_BITS_64(b) SET_BITS_16(b), SET_BITS_16(b + 16), SET_BITS_16(b + 32), SET_BITS_16(b + 48)

// Appends first + lane for each set bit, and returns the new end. It may write up to 16 elements
// past that end.
INLINE int32_t *append_lanes(int32_t *end, unsigned bits, int64_t first) {
#if VEC_BYTES == 64
    __m512i numbers = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    numbers = _mm512_add_epi32(numbers, _mm512_set1_epi32((int)first));
    _mm512_storeu_si512(end, _mm512_maskz_compress_epi32((__mmask16)bits, numbers));
    return end + __builtin_popcount(bits);
#elif VEC_BYTES == 32 && KERNEL_BITS == 32
    static const uint64_t set_bits[256] = {SET_BITS_64(0), SET_BITS_64(64), SET_BITS_64(128),
                                           SET_BITS_64(192)};
    ivec lanes = (ivec)_mm256_cvtepu8_epi32(_mm_loadu_si64(&set_bits[bits]));
    store_ints(end, lanes + (int32_t)first);
    return end + __builtin_popcount(bits);
#else
    typedef int32_t four __attribute__((vector_size(16), aligned(4)));
    static const four set_bits[16] = {{0},    {0},       {1},       {0, 1},      {2},    {0, 2},
                                      {1, 2}, {0, 1, 2}, {3},       {0, 3},      {1, 3}, {0, 1, 3},
                                      {2, 3}, {0, 2, 3}, {1, 2, 3}, {0, 1, 2, 3}};
    FOR_UNROLLED(part, (LANES + 3) / 4) {
        unsigned chosen = bits >> 4 * part & first_lanes(4);
        *(four *)end = set_bits[chosen] + (int32_t)(first + 4 * part);
        end += 0x4332322132212110 >> 4 * chosen & 15; // SSE2 cannot count bits.
    }
    return end;
#endif
}

// Returns table[index[lane]] for a whole vector of valid indices. It uses plain loads, because
// gather instructions are slower on AMD, and on Intel with current microcode.
INLINE vec vec_lookup(const real *table, const int32_t *index) {
    vec x = {0};
    FOR_UNROLLED(lane, LANES) x[lane] = table[index[lane]];
    return x;
}

// The even and the odd lanes of the concatenation of a and b.
#if LANES == 16
#define EVERY_OTHER(i)                                                                             \
    i, i + 2, i + 4, i + 6, i + 8, i + 10, i + 12, i + 14, i + 16, i + 18, i + 20, i + 22, i + 24, \
        i + 26, i + 28, i + 30
#elif LANES == 8
#define EVERY_OTHER(i) i, i + 2, i + 4, i + 6, i + 8, i + 10, i + 12, i + 14
#elif LANES == 4
#define EVERY_OTHER(i) i, i + 2, i + 4, i + 6
#else
#define EVERY_OTHER(i) i, i + 2
#endif
#ifdef __clang__
INLINE vec even_lanes(vec a, vec b) { return __builtin_shufflevector(a, b, EVERY_OTHER(0)); }
INLINE vec odd_lanes(vec a, vec b) { return __builtin_shufflevector(a, b, EVERY_OTHER(1)); }
#else
INLINE vec even_lanes(vec a, vec b) { return __builtin_shuffle(a, b, (ivec){EVERY_OTHER(0)}); }
INLINE vec odd_lanes(vec a, vec b) { return __builtin_shuffle(a, b, (ivec){EVERY_OTHER(1)}); }
#endif

// Returns x shifted up by one lane, with the last lane of `before` in lane 0.
INLINE vec shift_in(vec before, vec x) {
#ifdef __clang__
    vec shifted;
    FOR_UNROLLED(lane, LANES)
        shifted[lane] = lane ? x[(lane + LANES - 1) % LANES] : before[LANES - 1];
    return shifted;
#else
    return __builtin_shuffle(before, x, lane_numbers() + (LANES - 1));
#endif
}

// Reads `width` vectors as LANES rows of `width` values, and leaves column j in x[j].
// `width` is a constant power of two, at most LANES.
INLINE void vec_transpose(vec *x, int width) {
#if VEC_BYTES == 32 && KERNEL_BITS == 64
    // This takes half the shuffles of the general method, and few cross the vector's halves.
    if (width == 4) {
        vec a = _mm256_unpacklo_pd(x[0], x[1]), b = _mm256_unpackhi_pd(x[0], x[1]);
        vec c = _mm256_unpacklo_pd(x[2], x[3]), d = _mm256_unpackhi_pd(x[2], x[3]);
        x[0] = _mm256_insertf128_pd(a, _mm256_castpd256_pd128(c), 1);
        x[1] = _mm256_insertf128_pd(b, _mm256_castpd256_pd128(d), 1);
        x[2] = _mm256_permute2f128_pd(a, c, 0x31);
        x[3] = _mm256_permute2f128_pd(b, d, 0x31);
        return;
    }
#elif VEC_BYTES == 32
    // Rows i and i + 4 are first put in one vector, so that no later shuffle crosses its halves.
    if (width >= 4) {
        vec paired[8];
        FOR_UNROLLED(i, width / 2) {
            vec a = x[i], b = x[i + width / 2];
            paired[width == 4 ? 2 * i : i] = _mm256_insertf128_ps(a, _mm256_castps256_ps128(b), 1);
            paired[width == 4 ? 2 * i + 1 : i + 4] = _mm256_permute2f128_ps(a, b, 0x31);
        }
        FOR_UNROLLED(part, width / 4) {
            const vec *in = paired + 4 * part;
            vec a = _mm256_unpacklo_ps(in[0], in[1]), b = _mm256_unpackhi_ps(in[0], in[1]);
            vec c = _mm256_unpacklo_ps(in[2], in[3]), d = _mm256_unpackhi_ps(in[2], in[3]);
            x[4 * part] = _mm256_shuffle_ps(a, c, 0x44);
            x[4 * part + 1] = _mm256_shuffle_ps(a, c, 0xee);
            x[4 * part + 2] = _mm256_shuffle_ps(b, d, 0x44);
            x[4 * part + 3] = _mm256_shuffle_ps(b, d, 0xee);
        }
        return;
    }
#endif
    FOR_UNROLLED(round, __builtin_ctz(width)) {
        vec next[LANES];
        FOR_UNROLLED(i, width / 2) {
            next[i] = even_lanes(x[2 * i], x[2 * i + 1]);
            next[i + width / 2] = odd_lanes(x[2 * i], x[2 * i + 1]);
        }
        FOR_UNROLLED(i, width) x[i] = next[i];
    }
}

typedef vec (*lane_operation)(vec a, vec b);

INLINE vec vec_add(vec a, vec b) { return a + b; }

// Reduces a vector by combining neighboring lanes repeatedly. `combine` must be a constant.
INLINE real fold_lanes(vec x, lane_operation combine) {
#if VEC_BYTES == 32 // The same pairs, with one shuffle across the vector's halves.
#if KERNEL_BITS == 32
    x = combine(x, _mm256_permute_ps(x, 0xb1));
    x = combine(x, _mm256_permute_ps(x, 0x4e));
#else
    x = combine(x, _mm256_permute_pd(x, 5));
#endif
    x = combine(x, X86(permute2f128)(x, x, 1));
#else
    FOR_UNROLLED(round, __builtin_ctz(LANES)) x = combine(even_lanes(x, x), odd_lanes(x, x));
#endif
    return x[0];
}

// Reduces LANES vectors at once: lane i of the result comes from x[i]. It overwrites x.
INLINE vec fold_each(vec *x, lane_operation combine) {
#if VEC_BYTES == 32 && KERNEL_BITS == 32
    FOR_UNROLLED(round, 2)
        FOR_UNROLLED(i, 4 >> round)
            x[i] = combine(_mm256_shuffle_ps(x[2 * i], x[2 * i + 1], 0x88),
                           _mm256_shuffle_ps(x[2 * i], x[2 * i + 1], 0xdd));
    return combine(_mm256_blend_ps(x[0], x[1], 0xf0), _mm256_permute2f128_ps(x[0], x[1], 0x21));
#elif VEC_BYTES == 32
    vec a = combine(_mm256_unpacklo_pd(x[0], x[1]), _mm256_unpackhi_pd(x[0], x[1]));
    vec b = combine(_mm256_unpacklo_pd(x[2], x[3]), _mm256_unpackhi_pd(x[2], x[3]));
    return combine(_mm256_blend_pd(a, b, 0xc), _mm256_permute2f128_pd(a, b, 0x21));
#else
    FOR_UNROLLED(round, __builtin_ctz(LANES))
        FOR_UNROLLED(i, LANES / 2 >> round)
            x[i] = combine(even_lanes(x[2 * i], x[2 * i + 1]), odd_lanes(x[2 * i], x[2 * i + 1]));
    return x[0];
#endif
}

#if VEC_BYTES == 64
INLINE real sum_of_lanes(vec x) { return X86(reduce_add)(x); }
INLINE real min_of_lanes(vec x) { return X86(reduce_min)(x); }
INLINE real max_of_lanes(vec x) { return X86(reduce_max)(x); }
#else
INLINE real sum_of_lanes(vec x) { return fold_lanes(x, vec_add); }
INLINE real min_of_lanes(vec x) { return fold_lanes(x, vec_min); }
INLINE real max_of_lanes(vec x) { return fold_lanes(x, vec_max); }
#endif

INLINE real dot(const real *a, const real *b, int64_t count) {
    vec sums = {0};
    int64_t j = 0;
    for (; j + LANES <= count; j += LANES) sums = vec_fma(sums, vec_load(a + j), vec_load(b + j));
    if (j < count)
        sums = vec_fma(sums, vec_load_first(a + j, count - j), vec_load_first(b + j, count - j));
    return sum_of_lanes(sums);
}
