// Sorting numbered items by a key. Ties: the lower item first. Keys are not NaN.
#pragma once

#include "runtime/matrix.h"
#include "runtime/pool.h"

INLINE bool comes_before(double key, int32_t item, double other_key, int32_t other_item) {
    return (key < other_key) | ((key == other_key) & (item < other_item));
}

// Reorders both arrays, on the pool if they are long.
status sort_by_key(const context *ctx, double *keys, int32_t *items, int64_t count);

// The value that would stand at `rank` if `values` were sorted. Reorders them.
double select_rank(double *values, int64_t count, int64_t rank);

// A counting sort of the numbers below `count`. Those with the label c go, in rising order, to the
// places from starts[c] to below starts[c + 1].
void group_by_label(const int32_t *labels, int64_t count, int64_t n_labels, int32_t *order,
                    int64_t *starts);
