// Vectorized exp and log, within 2 units in the last place of the true value.
#pragma once

#include "simd/vec.h"

#if KERNEL_BITS == 32
#define MANTISSA_BITS 23
#define EXPONENT_BIAS 127
#define EXP_TERMS 7
#define LOG_TERMS 4
#define REAL_MIN FLT_MIN
#define LN2_HIGH 0x1.62e4p-1f // It has so few bits that its product with any exponent is exact.
#define LN2_LOW 0x1.7f7d1cp-20f
#else
#define MANTISSA_BITS 52
#define EXPONENT_BIAS 1023
#define EXP_TERMS 13
#define LOG_TERMS 10
#define REAL_MIN DBL_MIN
#define LN2_HIGH 0x1.62e42feep-1
#define LN2_LOW 0x1.a39ef35793c76p-33
#endif

// Adding this rounds a small number to an integer, and leaves that integer in the low bits.
#define ROUNDER ((real)(3ll << (MANTISSA_BITS - 1)))

// exp(n ln 2 + r) = 2^n exp(r), with Taylor's series for |r| <= ln 2 / 2. Results too close to
// the subnormal range are 0, which also keeps later arithmetic off the slow path for subnormals.
INLINE vec vec_exp(vec x) {
    static const double inverse_factorials[] = {1.0,
                                                1.0,
                                                1.0 / 2,
                                                1.0 / 6,
                                                1.0 / 24,
                                                1.0 / 120,
                                                1.0 / 720,
                                                1.0 / 5040,
                                                1.0 / 40320,
                                                1.0 / 362880,
                                                1.0 / 3628800,
                                                1.0 / 39916800,
                                                1.0 / 479001600,
                                                1.0 / 6227020800};
    const vec lowest = splat((real)((3 - EXPONENT_BIAS) * M_LN2));
    const vec highest = splat((real)((EXPONENT_BIAS + 1.25) * M_LN2));
    vec bounded = vec_min(highest, vec_max(lowest, x));
    vec rounded = vec_fma(splat(ROUNDER), bounded, splat((real)M_LOG2E));
    vec n = rounded - ROUNDER;
    vec r = vec_fnma(vec_fnma(bounded, n, splat(LN2_HIGH)), n, splat(LN2_LOW));
    vec series = splat((real)(2 * inverse_factorials[EXP_TERMS]));
    FOR_UNROLLED(i, EXP_TERMS)
        series = vec_fma(splat((real)(2 * inverse_factorials[EXP_TERMS - 1 - i])), series, r);
    // 2^(n - 1) exists for the largest n too; the series carries the other factor of 2.
    ivec exponent = (ivec)rounded - (ivec)splat(ROUNDER) + (EXPONENT_BIAS - 1);
    return vec_where(lanes_less(x, lowest), splat(0), series * (vec)(exponent << MANTISSA_BITS));
}

#ifdef __aarch64__
#define VECTOR_REGISTER "w"
#else
#define VECTOR_REGISTER "v"
#endif

#if KERNEL_BITS == 64
#define MOST_POWERS 6

// Computes 2^x in half the operations of `vec_exp`, for x from -2^50 to 1000, with a relative error
// below 2e-14. The polynomial has the least relative error for |r| <= 1/2, among those that are 1
// at 0. `count` vectors are interleaved to hide the latency of the products. It must be a constant,
// and at most MOST_POWERS.
INLINE void quick_powers_of_two(const vec *x, int count, vec *powers) {
    static const double terms[] = {1.0,
                                   0.693147180559885,
                                   0.24022650695722825,
                                   0.05550410866843805,
                                   0.009618129181305545,
                                   0.0013333557620693742,
                                   0.00015403440746781694,
                                   1.5252993308920946e-05,
                                   1.3258368127565603e-06,
                                   1.0147643777834335e-07};
    typedef uint64_t bits __attribute__((vector_size(VEC_BYTES)));
    vec r[MOST_POWERS];
    FOR_UNROLLED(v, count) {
        r[v] = x[v] - (x[v] + ROUNDER - ROUNDER);
        powers[v] = splat(terms[9]);
    }
    FOR_UNROLLED(i, 9)
        FOR_UNROLLED(v, count) {
            powers[v] = vec_fma(splat(terms[8 - i]), powers[v], r[v]);
            // This empty statement stops the compiler from finishing one vector before the next.
            __asm__ volatile("" : "+" VECTOR_REGISTER(powers[v]));
        }
    FOR_UNROLLED(v, count) {
        vec power = (vec)((bits)powers[v] + ((bits)(x[v] + ROUNDER) << MANTISSA_BITS));
        powers[v] = vec_where(lanes_less(x[v], splat(3 - EXPONENT_BIAS)), splat(0), power);
    }
}
#endif

// log(2^n m) = n ln 2 + 2 atanh((m - 1) / (m + 1)), with m between sqrt(1/2) and sqrt(2).
// For finite x >= 0; log(0) is -infinity.
INLINE vec vec_log(vec x) {
    mask subnormal = lanes_less(x, splat(REAL_MIN));
    ivec bits = (ivec)vec_where(subnormal, x * (real)0x1p54, x);
    ivec exponent = (bits - (ivec)splat((real)M_SQRT1_2)) >> MANTISSA_BITS;
    vec f = (vec)(bits - exponent * ((lane_int)1 << MANTISSA_BITS)) - 1;
    vec n = (vec)(exponent + (ivec)splat(ROUNDER)) - ROUNDER;
    n = vec_where(subnormal, n - 54, n);
    vec s = f / (f + 2), s2 = s * s, series = {0};
    FOR_UNROLLED(i, LOG_TERMS)
        series = vec_fma(splat((real)2 / (real)(2 * (LOG_TERMS - i) + 1)), series, s2);
    // 2 s = f - s f, so the exact f leads and only a correction is rounded.
    vec log_m = vec_fnma(f, s, vec_fnma(f, s2, series));
    vec result = vec_fma(vec_fma(log_m, n, splat(LN2_LOW)), n, splat(LN2_HIGH));
    return vec_where(lanes_equal(x, splat(0)), splat(-INFINITY), result);
}
