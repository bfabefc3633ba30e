// Clustering by density.
#pragma once

#include "neighbors/search.h"

#define NOISE -1

typedef struct {
    double eps; // A row at exactly this distance is a neighbor, and so is the row itself.
    double min_samples;
    const double *weights; // NULL for all ones. They may be negative.
    bool use_tree;         // Needs a metric with a norm, and at most WIDEST_TREE features.
} dbscan_options;

// DBSCAN (Ester and others 1996) on `same` pairs or a precomputed table, in memory that does not
// depend on eps. Clusters are numbered by their lowest core row, and a border row joins the lowest
// cluster that reaches it.
status dbscan(context *ctx, const neighbor_problem *problem, const dbscan_options *options,
              int64_t *labels, uint8_t *is_core) PER_ISA(dbscan);

#define OUTSIDE_GRID UINT16_MAX

// Each value's interval, when [low, high] is cut into n_intervals equal ones for each feature.
status find_intervals(const context *ctx, const matrix *X, const double *low, const double *high,
                      int64_t n_intervals, uint16_t *intervals) PER_ISA(find_intervals);

// For each of n rows of d intervals, finds the first row that equals it.
status first_equal_rows(const context *ctx, const uint16_t *intervals, int64_t n, int64_t d,
                        int32_t *firsts) PER_ISA(first_equal_rows);

// All arrays but `order` are indexed by row. A row that no other reaches has an infinite
// reachability and the predecessor -1.
typedef struct {
    double max_eps;
    const double *cores; // Infinite for a row that reaches no other.
    int64_t *order, *predecessors;
    double *reaches;
} optics_walk;

// Runs OPTICS on `same` pairs, a table or a graph. With a tree, `distance_from_reduced` must
// support the metric.
status optics(context *ctx, const neighbor_problem *problem,
              const optics_walk *walk) PER_ISA(optics);
status optics_by_tree(context *ctx, const neighbor_problem *problem,
                      const optics_walk *walk) PER_ISA(optics_by_tree);

// These arrays are indexed by position in the OPTICS order.
typedef struct {
    int64_t n, min_samples, min_size;
    double xi;
    const double *reaches; // With one more at the end, which is infinite.
    // These are positions too. If it is NULL, the ends of clusters are not corrected.
    const int64_t *predecessors;
    int64_t *labels; // All NOISE at first. The innermost clusters get numbers.
    // It gets each cluster's first and last position. If it is NULL, clusters are only counted.
    int64_t *clusters;
} reachability_plot;

status find_valleys(const context *ctx, const reachability_plot *plot,
                    int64_t *count) PER_ISA(find_valleys);

// For each query: the number of the dense columns within `radius`, and their mean if there are any.
status means_within(const context *ctx, const neighbor_problem *problem, double radius,
                    int64_t *counts, double *means) PER_ISA(means_within);
