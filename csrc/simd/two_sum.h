// Compensated summation. A sum is kept with its rounding error, so a mean is rounded only once.
#pragma once

#include "simd/vec.h"

// Knuth's two-sum: `sum` takes the rounded result and `error` what the rounding lost.
#define ADD_EXACTLY(sum, error, term)                                                              \
    do {                                                                                           \
        __typeof__(sum) term_ = (term), total_ = (sum) + term_, taken_ = total_ - (sum);           \
        (error) += ((sum) - (total_ - taken_)) + (term_ - taken_);                                 \
        (sum) = total_;                                                                            \
    } while (0)

// Adds a term to a vector of sums, whose errors are stored `stride` elements after them.
INLINE void add_vector(real *sum, int64_t stride, vec term) {
    vec total = vec_load(sum), error = vec_load(sum + stride);
    ADD_EXACTLY(total, error, term);
    vec_store(sum, total);
    vec_store(sum + stride, error);
}

// Returns the rounding error of `product`, which is a * b.
INLINE vec product_error(vec a, vec b, vec product) {
#if defined(__x86_64__) && !defined(__FMA__)
    // Without a fused operation, each factor is cut into halves whose products are exact (Dekker).
    real splitter = sizeof(real) == 8 ? 0x1p27 + 1 : 0x1p12 + 1;
    vec a_high = a * splitter - (a * splitter - a), a_low = a - a_high;
    vec b_high = b * splitter - (b * splitter - b), b_low = b - b_high;
    return a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low;
#else
    return vec_fma(-product, a, b);
#endif
}

// Adds weight * x, with the rounding error of that product too.
INLINE void add_scaled(real *sum, int64_t stride, real weight, vec x) {
    vec product = x * weight;
    add_vector(sum, stride, product);
    vec_store(sum + stride, vec_load(sum + stride) + product_error(x, splat(weight), product));
}

// Returns (sum + error) / (weight + weight_error). One correction step makes the mean of equal rows
// exactly that row.
INLINE vec mean_of(vec sum, vec error, real weight, real weight_error) {
    real total = weight + weight_error;
    vec mean = (sum + error) / total, product = mean * weight;
    vec remainder = sum - product - product_error(mean, splat(weight), product);
    return mean + (remainder + (error - mean * weight_error)) / total;
}
