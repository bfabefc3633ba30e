// The assignment and update steps of the methods that represent each cluster by a center. Ties: the
// lowest center.
#pragma once

#include "distances/pairs.h"
#include "prototypes/bregman.h"

// The two nearest centers of a block of points. Labels are doubles so that they share the lanes.
typedef struct {
    _Alignas(CACHE_LINE) double best[BLOCK_COLUMNS];
    double second[BLOCK_COLUMNS], label[BLOCK_COLUMNS];
} two_nearest;

void clear_ranks(two_nearest *ranks) PER_ISA(clear_ranks);
// Updates the ranks with a block that has one row of costs for each center from centers.first on.
void rank_block(two_nearest *ranks, const block_scratch *block, selection centers,
                int64_t n_points) PER_ISA(rank_block);

// `centers` are rows of the pairs, and at most BLOCK_COLUMNS `points` are columns, so that a few
// centers still fill the vectors. A label is a position in `centers`.
status rank_centers(const pairs *source, selection centers, selection points,
                    block_scratch *scratch, two_nearest *ranks) PER_ISA(rank_centers);

// The same for all rows and all columns.
status two_nearest_centers(context *ctx, const pairs *source, int32_t *labels, double *best,
                           double *second) PER_ISA(two_nearest_centers);

typedef struct {
    divergence_kind kind;
    matrix X, centers;
    // These are phi's gradients at the centers, with 0 for minus infinity.
    const double *gradients;
    const double *potentials;     // This is phi of each center.
    const double *row_potentials; // This is phi of each row, for a custom divergence only.
} bregman_problem;

// Each row's center and, unless `costs` is NULL, the divergence from it.
status nearest_by_divergence(context *ctx, const bregman_problem *problem, int32_t *labels,
                             double *costs) PER_ISA(nearest_by_divergence);

// out[row * n_centers + center], term by term.
status divergence_table(context *ctx, const bregman_problem *problem,
                        double *out) PER_ISA(divergence_table);

typedef struct {
    matrix X;              // Dense.
    const double *weights; // NULL for all ones.
    const int32_t *labels;
    int64_t n_clusters;
} partition;

// These write a row of `out` for each cluster of positive weight, and leave the others.

// Weighted means of the rows or, unless `about` is NULL, of (row - about[label])^2.
status cluster_means(context *ctx, const partition *clusters, const double *about,
                     double *out) PER_ISA(cluster_means);
// Computes each feature's weighted median. If the medians form an interval, it takes the midpoint.
status cluster_medians(context *ctx, const partition *clusters,
                       double *out) PER_ISA(cluster_medians);

// Computes the mean of each feature whose `n_levels` is 0, and the mode of each other feature,
// whose codes are below its `n_levels`. Ties go to the lowest code. NaN values are skipped, and
// `out` is unchanged where a cluster has only NaN. The rows are doubles.
status cluster_prototypes(context *ctx, const partition *clusters, const int64_t *n_levels,
                          double *out) PER_ISA(cluster_prototypes);

// The k centers, in rising order, with the least weighted sum of squares for rows of one feature.
// Some weight is positive.
status optimal_centers(const context *ctx, const matrix *X, const double *weights, int64_t k,
                       double *centers) PER_ISA(optimal_centers);

typedef struct {
    pairs costs; // From the centers, as rows, to the points.
    const double *weights;
    int64_t min_size, max_size; // The caller ensures that these limits can be met.
} sized_problem;

// The labels of least weighted cost that keep the sizes, and each point's cost. `prices` has one
// for each center; any values will do, and those that a similar problem left save work.
status assign_within_sizes(context *ctx, const sized_problem *problem, double *prices,
                           int32_t *labels, double *costs) PER_ISA(assign_within_sizes);

// Lists the rows of positive weight by cluster: those of c are order[starts[c]..starts[c + 1]).
void sort_by_cluster(const partition *clusters, int32_t *order,
                     int64_t *starts) PER_ISA(sort_by_cluster);
