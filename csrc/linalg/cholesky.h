// Cholesky's factorization U'U of a symmetric matrix, for the double build.
//
// A factor has `size` + 1 rows, `stride` apart, and the stride is a multiple of LANES. The first
// rows hold the part of U above its diagonal, and zeros. The last holds the inverses of U's
// diagonal.
#pragma once

#include "linalg/products.h"
#include "runtime/context.h"

INLINE int64_t cholesky_stride(int64_t size) { return round_up(size, LANES); }
INLINE int64_t cholesky_size(int64_t size) { return (size + 1) * cholesky_stride(size); }

// Factorizes in place. On entry the first rows hold the matrix's upper triangle, and the last row
// holds a minimum for each pivot. A pivot that does not exceed its minimum is replaced by it, and
// sets `is_singular`.
status cholesky(const context *ctx, double *factor, int64_t size, int64_t stride,
                bool *is_singular) PER_ISA(cholesky);

// Solves U'U y = x, and overwrites x with y. `scratch` has `stride` elements.
void solve_cholesky(const double *factor, int64_t size, int64_t stride, double *x,
                    double *scratch) PER_ISA(solve_cholesky);

// Writes the inverse of U, which is upper triangular too, with the same stride.
status invert_cholesky(const context *ctx, const double *factor, int64_t size, int64_t stride,
                       double *inverse) PER_ISA(invert_cholesky);
