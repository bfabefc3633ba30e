// Sums kept as a rounded value and the error of that, so that a mean is rounded only once.
#pragma once

#include "simd/vec.h"

// Knuth's two-sum: `sum` takes the rounded result and `error` what the rounding lost.
#define ADD_EXACTLY(sum, error, term)                                                              \
    do {                                                                                           \
        __typeof__(sum) term_ = (term), total_ = (sum) + term_, taken_ = total_ - (sum);           \
        (error) += ((sum) - (total_ - taken_)) + (term_ - taken_);                                 \
        (sum) = total_;                                                                            \
    } while (0)

// The errors lie `stride` after the sums.
INLINE void add_vector(real *sum, int64_t stride, vec term) {
    vec total = vec_load(sum), error = vec_load(sum + stride);
    ADD_EXACTLY(total, error, term);
    vec_store(sum, total);
    vec_store(sum + stride, error);
}

// With one correction, the mean of equal rows is that row.
INLINE vec mean_of(vec sum, vec error, real weight) {
    vec mean = (sum + error) / weight;
    vec remainder = vec_fnma(sum, mean, splat(weight));
#if defined(__x86_64__) && !defined(__FMA__)
    // The remainder has to be exact, which here only the C library's fused operation makes it.
    FOR_UNROLLED(lane, LANES) remainder[lane] = (real)fma(-mean[lane], weight, sum[lane]);
#endif
    return mean + (remainder + error) / weight;
}
