// Sorting numbered items by a key. Ties: the lower item first. Keys are not NaN.
#pragma once

#include "runtime/matrix.h"
#include "runtime/pool.h"

INLINE bool comes_before(double key, int32_t item, double other_key, int32_t other_item) {
    return (key < other_key) | ((key == other_key) & (item < other_item));
}

// Reorders both arrays, on the pool if they are long.
status sort_by_key(const context *ctx, double *keys, int32_t *items, int64_t count);

// Returns the value that would be at index `rank` if `values` were sorted. It reorders them.
double select_rank(double *values, int64_t count, int64_t rank);

// Sorts the numbers below `count` by label, with a counting sort. Those with the label c are
// written, in increasing order, to order[starts[c]] up to order[starts[c + 1] - 1].
void group_by_label(const int32_t *labels, int64_t count, int64_t n_labels, int32_t *order,
                    int64_t *starts);
