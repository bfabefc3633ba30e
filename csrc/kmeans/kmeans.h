// k-means: minimise the sum over rows of w[i] |x[i] - center[label[i]]|^2.
// A row's center is the nearest by `exact_squared_distance`. Ties: the lowest center.
#pragma once

#include "runtime/dispatch.h"
#include "runtime/pool.h"

typedef struct {
    matrix X;
    const double *weights; // NULL for all ones.
    int64_t n_clusters;
    double magnitude; // The largest absolute coordinate of the rows and the given centers.
    bool spherical;   // Rows are unit vectors through X.row_scale, and centers are kept so.
} kmeans_problem;

// How rows whose label cannot have changed are recognised. It never affects the result.
typedef enum {
    BOUNDS_AUTO,
    BOUNDS_HAMERLY,
    BOUNDS_YINYANG,
    BOUNDS_ELKAN,
    BOUNDS_BUNDLES
} bounds_kind;

typedef struct {
    int64_t max_iter;
    double tol; // On the centers' total squared shift, in units of the features' mean variance.
    bounds_kind bounds;
} lloyd_options;

typedef struct {
    double inertia;
    int64_t n_iter;
    int64_t n_occupied; // Clusters that hold a row of positive weight.
} lloyd_result;

// Centers are n_clusters x n_features doubles throughout.

// Each row's center and, unless `squared` is NULL, the squared distance to it.
status nearest_center(context *ctx, const kmeans_problem *problem, const double *centers,
                      int32_t *labels, double *squared) PER_ISA(nearest_center);

// One assignment, with each cluster's weighted sum and weight. These add up across blocks of rows.
status lloyd_step(context *ctx, const kmeans_problem *problem, const double *centers,
                  int32_t *labels, double *sums, double *weights,
                  double *inertia) PER_ISA(lloyd_step);

// Iterates from `centers`, which end up rounded to X's type. Labels and inertia belong to those.
status lloyd(context *ctx, const kmeans_problem *problem, const lloyd_options *options,
             double *centers, int32_t *labels, lloyd_result *result) PER_ISA(lloyd);

// Greedy k-means++: picks n_clusters rows, given 1 + (n_clusters - 1) * n_trials uniform numbers.
status kmeans_plusplus(context *ctx, const kmeans_problem *problem, int64_t n_trials,
                       const double *uniforms, int32_t *chosen) PER_ISA(kmeans_plusplus);
// The same for k-medians: Manhattan distances take the place of squared Euclidean ones.
status kmedians_plusplus(context *ctx, const kmeans_problem *problem, int64_t n_trials,
                         const double *uniforms, int32_t *chosen) PER_ISA(kmedians_plusplus);

// The rules of Lloyd's loop, for the drivers that do not go through `lloyd`.

INLINE bool has_settled(int64_t n_refilled, double squared_shift, double limit) {
    return n_refilled == 0 && squared_shift <= limit;
}

#define NO_CLUSTER -1

typedef struct {
    int64_t n, k, d;
    const int32_t *labels;
    const double *costs, *weights;
    const double *centers; // NULL unless the costs are squared distances to them.
} assignment;

// The rows that empty clusters may take, costliest first. Each one is either taken or the last of
// its cluster, so k of them are enough.
status costliest_rows(const context *ctx, const assignment *rows, int32_t *offered,
                      int64_t *count) PER_ISA(costliest_rows);

// Given the cluster of each offered row, finds the empty cluster that takes it, or NO_CLUSTER.
// `sizes` counts each cluster's rows of positive weight, and is kept up to date.
void refill_targets(const int32_t *donors, int64_t count, int64_t *sizes, int64_t k,
                    int32_t *targets) PER_ISA(refill_targets);
