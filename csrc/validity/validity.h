// The distances behind the indices that judge a clustering.
#pragma once

#include "distances/pairs.h"

// Rows in order of their cluster. No cluster is empty.
typedef struct {
    // These are the row and the cluster at each position in that order.
    const int32_t *order, *labels;
    const int64_t *starts; // These are each cluster's first position, and then the total.
} sorted_clusters;

// Each array has one value for each position in the sorted order.
typedef struct {
    double *within;     // The mean distance to the other rows of its cluster; 0 if there are none.
    double *between;    // This is the least mean distance to the rows of another cluster.
    int32_t *neighbors; // This is that cluster.
    // The farthest row of its own cluster, and the closest of any other. Both may be NULL.
    double *farthest, *closest;
} row_distances;

// `precision` is that of the distances. They are summed in double.
status cluster_distances(context *ctx, const pairs *source, dtype precision,
                         const sorted_clusters *clusters,
                         const row_distances *out) PER_ISA(cluster_distances);

// The squared distance from each dense row to the center that its label names.
status center_errors(context *ctx, const matrix *X, const matrix *centers, const int32_t *labels,
                     double *out) PER_ISA(center_errors);

// DBCV's two distances for each of at least two clusters, which have at least two rows each.
// `power` is the data's dimension.
status density_distances(context *ctx, const pairs *source, const sorted_clusters *clusters,
                         int64_t n_clusters, double power, double *sparseness,
                         double *separations) PER_ISA(density_distances);

// n points with d features, and their neighbor graph as a symmetric CSR matrix with no diagonal.
typedef struct {
    int64_t n, d, k; // Labels are below k. Clusters may be empty.
    const double *points, *weights;
    const int64_t *starts;
    const int32_t *neighbors;
} boundary_problem;

// Valley ratios are capped at this, for example when one side has no rows near the line.
#define HIGHEST_VALLEY 4

typedef struct {
    double outer;       // The weight of the edges that leave it.
    double inner;       // This is the mean weight of the cuts inside it.
    double inner_edges; // This is the most edges in any of those cuts.
    double valley;      // The highest ratio of valley to peak, over the clusters that it touches.
} cluster_boundary;

// `labelings` has n labels for each clustering, and `out` gets k entries for each.
status cluster_boundaries(const context *ctx, const boundary_problem *data,
                          const int32_t *labelings, int64_t n_labelings,
                          cluster_boundary *out) PER_ISA(cluster_boundaries);
