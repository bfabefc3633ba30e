// Finding the rows of a table that are equal.
#pragma once

#include "runtime/matrix.h"
#include "runtime/pool.h"

// Gives equal rows the same number, counting from 0 in the order of first appearance. Stored values
// are compared, so a shift or scale is ignored. 0 equals -0 and an absent entry, and NaN equals
// NaN.
status number_distinct_rows(const context *ctx, const matrix *X, int32_t *numbers,
                            int64_t *n_distinct);
