// k-medoids: choose k rows so that the weighted sum of each row's distance to the nearest of them
// is least. The distances must be symmetric. Ties: the lowest candidate row, then the lowest
// medoid.
#pragma once

#include "distances/pairs.h"

typedef enum {
    FASTER_PAM, // Take each swap that helps, at once (Schubert and Rousseeuw 2021).
    PAM,        // Take the best swap of each pass (Kaufman and Rousseeuw 1990).
    ALTERNATE,  // Assign, then take each cluster's most central row (Maranzana 1964).
} medoid_method;

typedef struct {
    double cost;
    int64_t n_iter;
    bool converged;
    bool suspect; // It stopped at a negative, huge or NaN entry of a precomputed table.
} medoid_result;

// `source` pairs one set with itself. With `build`, PAM's greedy start fills `medoids` first. A
// `barred` row never becomes a medoid. Both `barred` and `weights` may be NULL.
status kmedoids(context *ctx, const pairs *source, medoid_method method, bool build,
                int64_t max_iter, int64_t k, const uint8_t *barred, const double *weights,
                int32_t *medoids, medoid_result *result) PER_ISA(kmedoids);

// Row j of `out` becomes column medoids[j] of a dense table.
status medoid_columns(context *ctx, const matrix *table, const int32_t *medoids, int64_t k,
                      double *out) PER_ISA(medoid_columns);
