// Putting each sparse row's entries in the order of their columns.
#pragma once

#include "runtime/context.h"
#include "runtime/matrix.h"

// Writes the sorted columns and values of float32 or float64 rows, and says whether any row has a
// column twice. If one does, the output is incomplete.
status sort_sparse_rows(const context *ctx, const matrix *X, int32_t *columns, void *values,
                        bool *has_repeats);
