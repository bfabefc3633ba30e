// The shift and scale that make each row a unit vector, for cosine and correlation.
#include "distances/distances.h"
#include "simd/pack.h"

#define VALUES_PER_TASK (1 << 15)

typedef struct {
    const matrix *X;
    int64_t rows_per_task;
    double *shifts, *scales;
} unit_job;

// Sums run in feature order, so a row has the same norm in dense and in sparse form. This many rows
// are interleaved to hide the latency of the additions.
#define CHAINS 4

static void dense_sums(const matrix *X, selection rows, const double *about, bool squared,
                       double sums[CHAINS]) {
    double totals[CHAINS] = {0}, staged[CHAINS][PACK_FEATURES];
    // Staging converts a vector at a time, which is many times faster for compact types.
    for (int64_t first = 0; first < X->n_cols; first += PACK_FEATURES) {
        selection features = slice(all_features(X), first, PACK_FEATURES);
        stage_rows(X, rows, features, NULL, staged[0], PACK_FEATURES);
        for (int64_t j = 0; j < features.count; j++)
            FOR_UNROLLED(r, CHAINS) {
                double value = staged[min_int(r, rows.count - 1)][j] - about[r];
                totals[r] += squared ? value * value : value;
            }
    }
    memcpy(sums, totals, sizeof totals);
}

static status measure_rows(void *argument, int64_t task, int worker) {
    (void)worker;
    unit_job *job = argument;
    const matrix *X = job->X;
    selection all = block_of(X->n_rows, job->rows_per_task, task);
    for (int64_t first = 0; first < all.count; first += CHAINS) {
        selection rows = slice(all, first, CHAINS);
        double means[CHAINS] = {0}, sums[CHAINS] = {0};
        if (job->shifts) {
            // Summing differences from the first value makes the mean of a constant row exact.
            for (int r = 0; r < rows.count; r++) means[r] = dense_value(X, rows.first + r, 0);
            dense_sums(X, rows, means, false, sums);
            for (int r = 0; r < rows.count; r++)
                job->shifts[rows.first + r] = means[r] += sums[r] / (double)X->n_cols;
        }
        if (!is_sparse(X)) dense_sums(X, rows, means, true, sums);
        for (int r = 0; r < rows.count; r++) {
            int64_t row = rows.first + r;
            if (is_sparse(X))
                for (int64_t at = X->starts[row]; at < X->starts[row + 1]; at++)
                    sums[r] += stored_value(X, at) * stored_value(X, at);
            job->scales[row] = sums[r] >= DBL_MIN ? 1 / sqrt(sums[r]) : 0;
        }
    }
    return OK;
}

status unit_row_factors(const context *ctx, const matrix *X, double *shifts, double *scales) {
    unit_job job = {X, round_up(ceil_div(VALUES_PER_TASK, mean_row_length(X)), CHAINS), shifts,
                    scales};
    return parallel_for(ctx, ceil_div(X->n_rows, job.rows_per_task), measure_rows, &job);
}
