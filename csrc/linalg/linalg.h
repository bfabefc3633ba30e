// Operations on whole matrices, on the pool.
#pragma once

#include "runtime/dispatch.h"
#include "runtime/pool.h"

// out = A B, or A B' if B is `transposed`. B is dense. A may be sparse, but then B is not
// transposed. Each sum runs in order and unfused, in double, so equal rows give equal bits on any
// machine.
status multiply(const context *ctx, const matrix *A, const matrix *B, bool transposed,
                double *out) PER_ISA(multiply);

// out = A'B, for two blocks of n rows and `width` columns, a multiple of 8.
status inner_products(const context *ctx, const double *A, const double *B, int64_t n,
                      int64_t width, double *out) PER_ISA(inner_products);

// Finds whether a square sparse matrix, with sorted columns, stores exactly the same entries as its
// transpose.
status mirrors_itself(const context *ctx, const matrix *A, bool *result) PER_ISA(mirrors_itself);
