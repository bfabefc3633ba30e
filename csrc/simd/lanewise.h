// `real`, the hardware's vector of it, and the operations on each lane that C's operators do not
// cover. Kernels include vec.h.
//
// Kernels are compiled with contraction off: a * b + c rounds twice on every instruction set, and
// only vec_fma and vec_fnma may round once.
#pragma once

#include <float.h>
#include <math.h>
#include <string.h>

#include "runtime/dispatch.h"

#if KERNEL_BITS == 32
typedef float real;
typedef int32_t lane_int;
#define REAL_TYPE FLOAT32
#define REAL_MAX FLT_MAX
#define X86_SUFFIX ps
#define NEON(name) name##q_f32
#else
typedef double real;
typedef int64_t lane_int;
#define REAL_TYPE FLOAT64
#define REAL_MAX DBL_MAX
#define X86_SUFFIX pd
#define NEON(name) name##q_f64
#endif

#ifdef __x86_64__
#include <immintrin.h>
#define X86(name) JOIN(JOIN(X86_PREFIX, name), X86_SUFFIX)
#elif defined(__aarch64__)
#include <arm_neon.h>
#else
#error "coterie builds for x86-64 and 64-bit Arm"
#endif

#if VEC_BYTES == 64
#define X86_PREFIX _mm512
#define X86_INTS __m512i
#elif VEC_BYTES == 32
#define X86_PREFIX _mm256
#define X86_INTS __m256i
#else
#define X86_PREFIX _mm
#endif

#define LANES (VEC_BYTES * 8 / KERNEL_BITS)
#define WIDE_LANES (VEC_BYTES / 8)
// This loop has a constant length, and is unrolled so that its arrays can live in registers.
#define FOR_UNROLLED(i, count) _Pragma("GCC unroll 16") for (int i = 0; i < (count); i++)

typedef real vec __attribute__((vector_size(VEC_BYTES)));
typedef lane_int ivec __attribute__((vector_size(VEC_BYTES)));
// `wide` is a vector of doubles in either build, and `narrow` holds the same number of floats.
typedef double wide __attribute__((vector_size(VEC_BYTES)));
typedef float narrow __attribute__((vector_size(VEC_BYTES / 2)));

INLINE vec splat(real x) { return x - (vec){0}; }
INLINE ivec splat_int(lane_int x) { return x + (ivec){0}; }

INLINE ivec lane_numbers(void) {
    ivec numbers = {0};
    FOR_UNROLLED(lane, LANES) numbers[lane] = lane;
    return numbers;
}

INLINE vec real_lane_numbers(void) { return __builtin_convertvector(lane_numbers(), vec); }

// Loads and stores need no alignment. The `first` forms touch `count` elements, from 1 to a whole
// vector, and read zeros into the other lanes.

typedef vec loose_vec __attribute__((aligned(sizeof(real))));
typedef wide loose_wide __attribute__((aligned(sizeof(double))));
typedef narrow loose_narrow __attribute__((aligned(sizeof(float))));

INLINE vec vec_load(const real *from) { return *(const loose_vec *)from; }
INLINE void vec_store(real *to, vec x) { *(loose_vec *)to = x; }
INLINE wide wide_load(const double *from) { return *(const loose_wide *)from; }
INLINE void wide_store(double *to, wide x) { *(loose_wide *)to = x; }

// These use `memcpy`, because the compiler may move a load of floats past a store of integers.
INLINE ivec load_ints(const lane_int *from) {
    ivec x;
    memcpy(&x, from, sizeof x);
    return x;
}

INLINE void store_ints(lane_int *to, ivec x) { memcpy(to, &x, sizeof x); }

INLINE vec vec_load_first(const real *from, int64_t count) {
#if VEC_BYTES == 64
    return X86(maskz_loadu)((1u << count) - 1, from);
#elif VEC_BYTES == 32
    return X86(maskload)(from, (__m256i)(lane_numbers() < (lane_int)count));
#else
    vec x = {0};
    FOR_UNROLLED(lane, LANES)
        if (lane < count) x[lane] = from[lane];
    return x;
#endif
}

INLINE void vec_store_first(real *to, vec x, int64_t count) {
#if VEC_BYTES == 64
    X86(mask_storeu)(to, (1u << count) - 1, x);
#else
    if (count == LANES) vec_store(to, x);
    else
        FOR_UNROLLED(lane, LANES)
            if (lane < count) to[lane] = x[lane];
#endif
}

INLINE wide widen(narrow x) {
#if VEC_BYTES > 16
    return JOIN(X86_PREFIX, cvtps_pd)(x); // GCC converts a generic vector half by half.
#else
    return __builtin_convertvector(x, wide);
#endif
}

// Loads WIDE_LANES values of a compact type as floats, which hold them exactly.
INLINE narrow load_compact(dtype type, const void *from) {
#if VEC_BYTES > 16
#if VEC_BYTES == 64
#define HALF_WIDTH(name) _mm256_##name
#else
#define HALF_WIDTH(name) _mm_##name
#endif
    __m128i raw = {0};
    if (type == INT8 || type == UINT8) {
        memcpy(&raw, from, WIDE_LANES);
        return HALF_WIDTH(cvtepi32_ps)(type == INT8 ? HALF_WIDTH(cvtepi8_epi32)(raw)
                                                    : HALF_WIDTH(cvtepu8_epi32)(raw));
    }
    memcpy(&raw, from, 2 * WIDE_LANES);
    if (type == FLOAT16) return HALF_WIDTH(cvtph_ps)(raw);
    return (narrow)HALF_WIDTH(slli_epi32)(HALF_WIDTH(cvtepu16_epi32)(raw), 16);
#else
    return (narrow){(float)compact_value(type, from, 0), (float)compact_value(type, from, 1)};
#endif
}

// Loads elements of an array of any type as doubles.
INLINE wide wide_load_as(dtype type, const void *values, int64_t offset) {
    if (__builtin_expect(is_compact(type), 0))
        return widen(load_compact(type, (const char *)values + offset * item_size(type)));
    if (type == FLOAT64) return wide_load((const double *)values + offset);
    return widen(*(const loose_narrow *)((const float *)values + offset));
}

INLINE wide wide_load_first_as(dtype type, const void *values, int64_t offset, int64_t count) {
    if (__builtin_expect(is_compact(type), 0)) {
        if (count == WIDE_LANES) return wide_load_as(type, values, offset);
        uint16_t padded[WIDE_LANES] = {0};
        const char *from = (const char *)values + offset * item_size(type);
        memcpy(padded, from, min_int(count * item_size(type), sizeof padded));
        return widen(load_compact(type, padded));
    }
    const double *doubles = (const double *)values + (type == FLOAT64 ? offset : 0);
    const float *floats = (const float *)values + (type == FLOAT32 ? offset : 0);
#if VEC_BYTES == 64
    __mmask8 mask = (1u << count) - 1;
    if (type == FLOAT64) return _mm512_maskz_loadu_pd(mask, doubles);
    return widen(_mm256_maskz_loadu_ps(mask, floats));
#elif VEC_BYTES == 32
    __m128i mask = _mm_cmpgt_epi32(_mm_set1_epi32((int)count), _mm_setr_epi32(0, 1, 2, 3));
    if (type == FLOAT64) return _mm256_maskload_pd(doubles, _mm256_cvtepi32_epi64(mask));
    return widen(_mm_maskload_ps(floats, mask));
#else
    if (count > 1) return wide_load_as(type, values, offset);
    return (wide){type == FLOAT64 ? *doubles : *floats, 0};
#endif
}

INLINE void wide_store_as(dtype type, void *values, int64_t offset, wide x) {
    if (type == FLOAT64) wide_store((double *)values + offset, x);
    else *(loose_narrow *)((float *)values + offset) = __builtin_convertvector(x, narrow);
}

// These return sum + a * b and sum - a * b, fused where the CPU can.
#ifdef __aarch64__
INLINE vec vec_fma(vec sum, vec a, vec b) { return NEON(vfma)(sum, a, b); }
INLINE vec vec_fnma(vec sum, vec a, vec b) { return NEON(vfms)(sum, a, b); }
#elif VEC_BYTES > 16
INLINE vec vec_fma(vec sum, vec a, vec b) { return X86(fmadd)(a, b, sum); }
INLINE vec vec_fnma(vec sum, vec a, vec b) { return X86(fnmadd)(a, b, sum); }
#else
INLINE vec vec_fma(vec sum, vec a, vec b) { return sum + a * b; }
INLINE vec vec_fnma(vec sum, vec a, vec b) { return sum - a * b; }
#endif

// Returns exactly a + b, but may compute it on the multiply-add unit. Recent x86 cores have
// separate adders, so a loop that is mostly additions runs faster if both kinds of unit share them.
INLINE vec add_on_multiplier(vec a, vec b) {
#if VEC_BYTES == 32 && KERNEL_BITS == 64
    // This is assembly, because the compiler would turn it back into an addition or use a register.
    static const vec ones = {1, 1, 1, 1};
    __asm__("vfmadd231pd %2, %1, %0" : "+x"(a) : "x"(b), "m"(ones));
    return a;
#else
    return a + b;
#endif
}

// Where one operand is NaN, the minimum and maximum may be either.
#ifdef __aarch64__
INLINE vec vec_min(vec a, vec b) { return NEON(vmin)(a, b); }
INLINE vec vec_max(vec a, vec b) { return NEON(vmax)(a, b); }
INLINE vec vec_sqrt(vec x) { return NEON(vsqrt)(x); }
INLINE vec vec_abs(vec x) { return NEON(vabs)(x); }
#else
INLINE vec vec_min(vec a, vec b) { return X86(min)(a, b); }
INLINE vec vec_max(vec a, vec b) { return X86(max)(a, b); }
INLINE vec vec_sqrt(vec x) { return X86(sqrt)(x); }
INLINE vec vec_abs(vec x) { return X86(andnot)(splat(-0.0), x); }
#endif

// Rounds to the nearest integers. The values must be below 2^22.
INLINE vec vec_round(vec x) {
    const real shift = KERNEL_BITS == 32 ? 0x1.8p23 : 0x1.8p52; // Its last bit is worth 1.
    return x + shift - shift;
}

// A mask is the result of a comparison such as `lanes_less`. It is false where an operand is NaN.
#if VEC_BYTES == 64
#if KERNEL_BITS == 32
typedef __mmask16 mask;
#else
typedef __mmask8 mask;
#endif
#define COMPARE(a, operator, b, predicate) JOIN(X86(cmp), mask)(a, b, predicate)
INLINE vec vec_where(mask which, vec yes, vec no) { return X86(mask_blend)(which, no, yes); }
INLINE unsigned mask_bits(mask which) { return which; }
#else
typedef ivec mask;
#define COMPARE(a, operator, b, predicate) (mask)((a) operator(b))
INLINE vec vec_where(mask which, vec yes, vec no) {
    return (vec)((which & (ivec)yes) | (~which & (ivec)no));
}
INLINE unsigned mask_bits(mask which) {
#ifdef __x86_64__
    return (unsigned)X86(movemask)((vec)which);
#elif KERNEL_BITS == 32
    return vaddvq_u32((uint32x4_t)(which & (mask){1, 2, 4, 8}));
#else
    return (unsigned)vaddvq_u64((uint64x2_t)(which & (mask){1, 2}));
#endif
}
#endif

INLINE mask lanes_less(vec a, vec b) { return COMPARE(a, <, b, _CMP_LT_OQ); }
INLINE mask lanes_at_most(vec a, vec b) { return COMPARE(a, <=, b, _CMP_LE_OQ); }
INLINE mask lanes_equal(vec a, vec b) { return COMPARE(a, ==, b, _CMP_EQ_OQ); }

// The next two functions work on lanes of signed integers.
INLINE ivec int_max(ivec a, ivec b) {
#if VEC_BYTES > 16 && KERNEL_BITS == 32
    return (ivec)JOIN(X86_PREFIX, max_epi32)((X86_INTS)a, (X86_INTS)b);
#else
    return (a & (a > b)) | (b & (a <= b));
#endif
}

INLINE unsigned int_lanes_at_most(ivec a, ivec b) {
#if VEC_BYTES == 64 && KERNEL_BITS == 32
    return _mm512_cmple_epi32_mask((__m512i)a, (__m512i)b);
#elif VEC_BYTES == 64
    return _mm512_cmple_epi64_mask((__m512i)a, (__m512i)b);
#else
    return mask_bits(a > b) ^ ((1u << LANES) - 1);
#endif
}

// Returns a bit for each of the first `count` lanes. `count` may exceed LANES.
INLINE unsigned first_lanes(int64_t count) { return (1u << min_int(count, LANES)) - 1; }

#define FOR_EACH_BIT(bit, bits)                                                                    \
    for (unsigned left_ = (bits), bit; left_ && (bit = __builtin_ctz(left_), 1); left_ &= left_ - 1)
