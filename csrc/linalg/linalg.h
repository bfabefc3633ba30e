// Whole products of matrices, on the pool.
#pragma once

#include "runtime/dispatch.h"
#include "runtime/pool.h"

// out = A B, or A B' if B is `transposed`. B is dense. A may be sparse, but then B is not
// transposed. Each sum runs in order and unfused, in double, so equal rows give equal bits on any
// machine.
status multiply(const context *ctx, const matrix *A, const matrix *B, bool transposed,
                double *out) PER_ISA(multiply);
