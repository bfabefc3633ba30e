// One row of either form against a vector of doubles.
#pragma once

#include "runtime/random.h"
#include "simd/pack.h"

INLINE double typed_row_dot(dtype type, const matrix *X, int64_t row, const double *w) {
    const void *values = X->values;
    if (is_sparse(X)) {
        double sums[4] = {0};
        int64_t at = X->starts[row], end = X->starts[row + 1];
        for (; at + 4 <= end; at += 4)
            FOR_UNROLLED(i, 4) sums[i] += typed_value(type, values, at + i) * w[X->columns[at + i]];
        for (; at < end; at++) sums[0] += typed_value(type, values, at) * w[X->columns[at]];
        return (sums[0] + sums[1]) + (sums[2] + sums[3]);
    }
    int64_t d = X->n_cols, j = 0;
    vec sum = {0};
    for (; j + LANES <= d; j += LANES)
        sum = vec_fma(sum, wide_load_as(type, values, row * d + j), vec_load(w + j));
    if (j < d)
        sum = vec_fma(sum, wide_load_first_as(type, values, row * d + j, d - j),
                      vec_load_first(w + j, d - j));
    return sum_of_lanes(sum);
}

INLINE double row_dot(const matrix *X, int64_t row, const double *w) {
    if (is_compact(X->type)) return typed_row_dot(X->type, X, row, w);
    return X->type == FLOAT32 ? typed_row_dot(FLOAT32, X, row, w)
                              : typed_row_dot(FLOAT64, X, row, w);
}

INLINE void typed_add_row(dtype type, const matrix *X, int64_t row, double factor,
                          double *restrict w) {
    const void *values = X->values;
    if (is_sparse(X)) {
        const int32_t *columns = X->columns;
        for (int64_t at = X->starts[row], end = X->starts[row + 1]; at < end; at++)
            w[columns[at]] += factor * typed_value(type, values, at);
    } else {
        for (int64_t j = 0, d = X->n_cols; j < d; j++)
            w[j] += factor * typed_value(type, values, row * d + j);
    }
}

// w += factor * row
INLINE void add_row(const matrix *X, int64_t row, double factor, double *w) {
    if (X->type == FLOAT32) typed_add_row(FLOAT32, X, row, factor, w);
    else if (X->type == FLOAT64) typed_add_row(FLOAT64, X, row, factor, w);
    else typed_add_row(X->type, X, row, factor, w);
}

INLINE int64_t row_start(const matrix *X, int64_t row) {
    return is_sparse(X) ? X->starts[row] : row * X->n_cols;
}

INLINE void prefetch_row(const matrix *X, int64_t row) {
    int64_t start = row_start(X, row), count = min_int(row_start(X, row + 1) - start, 128);
    prefetch_bytes((const char *)X->values + start * item_size(X->type),
                   count * item_size(X->type));
    if (is_sparse(X)) prefetch_bytes(X->columns + start, count * 4);
}
