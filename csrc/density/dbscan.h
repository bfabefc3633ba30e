// What DBSCAN's routes share. Each marks the core rows, and labels a row with the lowest core row
// of its cluster.
#pragma once

#include "containers/union_find.h"
#include "density/density.h"
#include "simd/two_sum.h"

typedef struct {
    context *ctx;
    const neighbor_problem *problem;
    int64_t n;
    double eps, min_samples;
    const double *weights;
    bool monotone; // No weight is negative, so counting may stop at min_samples.
    int64_t *labels;
    uint8_t *is_core;
} dbscan_task;

// This is a neighborhood's weight, with its rounding error. The order of the rows must not decide
// whether ten weights of 0.1 add up to 1.
typedef struct {
    double sum, lost;
} mass;

INLINE void add_mass(mass *total, double weight) { ADD_EXACTLY(total->sum, total->lost, weight); }

INLINE bool is_dense(const dbscan_task *task, mass total) {
    return total.sum + total.lost >= task->min_samples;
}

status dbscan_on_tree(const dbscan_task *task) PER_ISA(dbscan_on_tree);
status dbscan_on_tiles(const dbscan_task *task) PER_ISA(dbscan_on_tiles);

// Gives up, with `is_done` false, if the rows have too many neighbors to list.
status dbscan_on_edges(const dbscan_task *task, const searcher *search, int n_workers,
                       bool *is_done) PER_ISA(dbscan_on_edges);

// Rows sorted by their nearest pivot, with a lower bound on the distance between any two cells.
typedef struct {
    int64_t n_cells;
    int32_t *rows;
    int64_t *starts; // n_cells + 1
    double *gaps;    // n_cells x n_cells, Euclidean.
} pivot_cells;

// Makes one cell of all rows where the metric allows no such bound.
status split_by_pivots(const context *ctx, arena *memory, const neighbor_problem *problem,
                       pivot_cells *cells) PER_ISA(split_by_pivots);
