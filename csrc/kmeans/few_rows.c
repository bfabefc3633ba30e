// The nearest center of a few dense rows, by direct differences. Staging the centers for the filter
// would take longer than the search itself. Ties: the lowest center.
#include "kmeans/search.h"

// Each sum must run in feature order, so several centers are interleaved to hide the latency.
#define CHAINS 8

INLINE int32_t nearest_to(dtype type, const void *row, const double *centers, int64_t k,
                          int64_t d) {
    double least = INFINITY;
    int64_t nearest = 0;
    for (int64_t first = 0; first < k; first += CHAINS) {
        const double *center[CHAINS];
        double sums[CHAINS] = {0};
        FOR_UNROLLED(c, CHAINS) center[c] = centers + min_int(first + c, k - 1) * d;
        for (int64_t j = 0; j < d; j++) {
            double value = type == FLOAT32 ? ((const float *)row)[j] : ((const double *)row)[j];
            FOR_UNROLLED(c, CHAINS) sums[c] += (value - center[c][j]) * (value - center[c][j]);
        }
        // The padding repeats the last center, so it can tie but never win.
        FOR_UNROLLED(c, CHAINS)
            if (sums[c] < least) {
                least = sums[c];
                nearest = first + c;
            }
    }
    return (int32_t)nearest;
}

void label_few_rows(const matrix *X, const double *centers, int64_t k, int32_t *labels,
                    double *squared) {
    int64_t d = X->n_cols;
    for (int64_t i = 0; i < X->n_rows; i++)
        labels[i] = X->type == FLOAT32 ? nearest_to(FLOAT32, dense_row(X, i), centers, k, d)
                                       : nearest_to(FLOAT64, dense_row(X, i), centers, k, d);
    // `squared_errors` gives a row's distance the same bits here as in a larger search.
    center_search search = {.X = X, .centers = dense_matrix(centers, FLOAT64, k, d)};
    if (squared) squared_errors(&search, labels, row_range(0, X->n_rows), squared);
}
