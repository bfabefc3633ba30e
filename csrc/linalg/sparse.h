// A sparse row times a dense matrix that has a row for each feature, `stride` apart.
#pragma once

#include "simd/vec.h"

// This many vectors of outputs are summed in registers at a time.
#define SPARSE_VECS 4

// Sets sums[v] to the row times the v-th vector of outputs. `n_vecs` and `in_order` must be
// constants. With `in_order` each term is rounded, as in a plain loop.
INLINE void sparse_product(int n_vecs, bool in_order, const matrix *X, int64_t row,
                           const real *dense, int64_t stride, vec *sums) {
    FOR_UNROLLED(v, n_vecs) sums[v] = splat(0);
    for (int64_t at = X->starts[row], end = X->starts[row + 1]; at < end; at++) {
        const real *outputs = dense + X->columns[at] * stride;
        vec value = splat((real)stored_value(X, at));
        FOR_UNROLLED(v, n_vecs) {
            vec factors = vec_load(outputs + v * LANES);
            sums[v] = in_order ? sums[v] + value * factors : vec_fma(sums[v], value, factors);
        }
    }
}
