// k-means: minimize the sum over rows of w[i] |x[i] - center[label[i]]|^2.
// A row's center is the nearest by `exact_squared_distance`. Ties: the lowest center.
#pragma once

#include "distances/pairs.h"

typedef struct {
    matrix X;
    const double *weights; // NULL for all ones.
    int64_t n_clusters;
    double magnitude; // The largest absolute coordinate of the rows and the given centers.
    bool spherical;   // Rows are unit vectors through X.row_scale, and centers are kept so.
} kmeans_problem;

typedef struct {
    int64_t max_iter;
    // It limits the centers' total squared shift, relative to the features' mean variance.
    double tol;
} lloyd_options;

typedef struct {
    double inertia;
    int64_t n_iter;
    int64_t n_occupied; // Clusters that hold a row of positive weight.
} lloyd_result;

// Centers are n_clusters x n_features doubles throughout.

// Writes each row's nearest center and, unless `squared` is NULL, the squared distance to it.
status nearest_center(context *ctx, const kmeans_problem *problem, const double *centers,
                      int32_t *labels, double *squared) PER_ISA(nearest_center);

// These are each cluster's weighted sum and weight, which can be added across blocks of rows. A
// mean needs their rounding errors too, to be correct in its last digit.
typedef struct {
    double *sums, *weights, *sum_errors, *weight_errors;
} cluster_totals;

// Assigns each row once, and writes the clusters' totals. The errors of `totals` may be NULL.
status lloyd_step(context *ctx, const kmeans_problem *problem, const double *centers,
                  int32_t *labels, const cluster_totals *totals,
                  double *inertia) PER_ISA(lloyd_step);

// Stores the mean of each cluster that has weight.
void means_of_totals(const cluster_totals *totals, int64_t k, int64_t d,
                     double *means) PER_ISA(means_of_totals);

// Iterates from `centers`, and overwrites them with the result, rounded to X's type. The labels and
// inertia are those of the rounded centers.
status lloyd(context *ctx, const kmeans_problem *problem, const lloyd_options *options,
             double *centers, int32_t *labels, lloyd_result *result) PER_ISA(lloyd);

// Greedy k-means++: picks n_clusters rows, given 1 + (n_clusters - 1) * n_trials uniform numbers.
status kmeans_plusplus(context *ctx, const kmeans_problem *problem, int64_t n_trials,
                       const double *uniforms, int32_t *chosen) PER_ISA(kmeans_plusplus);
// This is the same seeding for k-medians, with Manhattan distances instead of squared Euclidean.
status kmedians_plusplus(context *ctx, const kmeans_problem *problem, int64_t n_trials,
                         const double *uniforms, int32_t *chosen) PER_ISA(kmedians_plusplus);

// This is the same seeding under any symmetric metric, for k-medoids and k-prototypes. The seeds
// are k distinct columns, none of them `barred`. It stops short if every row that is left has no
// weight or lies on a seed, or if a distance is not finite.
status spread_rows(context *ctx, const pairs *source, const uint8_t *barred, const double *weights,
                   int64_t k, int64_t n_trials, const double *uniforms, int32_t *chosen,
                   int64_t *n_chosen) PER_ISA(spread_rows);

// The rest of this file has the rules of Lloyd's loop, for drivers that do not call `lloyd`.

INLINE bool has_settled(int64_t n_refilled, double squared_shift, double limit) {
    return n_refilled == 0 && squared_shift <= limit;
}

#define NO_CLUSTER -1

typedef struct {
    int64_t n, k;
    const int32_t *labels;
    const double *costs, *weights;
    // Both are NULL unless the costs are squared distances from these rows to these centers.
    const matrix *X;
    const double *centers;
} assignment;

// Lists the rows that empty clusters may take, costliest first, with their costs. Each listed row
// is either taken or the last of its cluster, so k rows are enough.
status costliest_rows(const context *ctx, const assignment *rows, int32_t *offered, double *costs,
                      int64_t *count) PER_ISA(costliest_rows);

// Given the cluster of each offered row, finds the empty cluster that takes it, or NO_CLUSTER.
// `sizes` counts each cluster's rows of positive weight, and is kept up to date.
void refill_targets(const int32_t *donors, int64_t count, int64_t *sizes, int64_t k,
                    int32_t *targets) PER_ISA(refill_targets);
