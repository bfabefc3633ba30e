// A tree of k-means cells, and the search that gives each row its few nearest leaves.
// HierarchicalKMeans, approximate radius searches and the approximate graph are built on it.
//
// Distances are Euclidean, between dense rows as a `matrix` reads them. If the rows have a
// `row_scale`, they are unit vectors, and so are the centers. Rows of any type are rounded a few
// thousand at a time (points.h), so nothing here keeps a copy of them. No result depends on the
// number of threads.
#pragma once

#include "runtime/dispatch.h"
#include "runtime/memory.h"
#include "runtime/pool.h"

#define MOST_LEVELS 8

typedef struct {
    matrix centers;
    // For each cell, this is its cell in the level above. It is NULL in the top level.
    const int32_t *parents;
} cell_level;

// The levels run from the top down. Every cell above the last level has at least one child.
typedef struct {
    int n_levels;
    cell_level levels[MOST_LEVELS];
} cell_tree;

INLINE const matrix *leaves_of(const cell_tree *tree) {
    return &tree->levels[tree->n_levels - 1].centers;
}

typedef struct {
    int64_t n_leaves; // It is at least 1, and at most the number of selected rows.
    uint64_t seed;
    // A cell's share of the leaves follows its squared error, which suits k-means. With `by_size`
    // it follows its weight, which gives leaves of more even sizes.
    bool by_size;
    const double *weights; // For each row of X, or NULL. Those of the selected rows are positive.
} cell_goal;

// Splits a sample of the selected rows top-down. The tree's arrays belong to `memory`, and its
// centers are doubles. Siblings have consecutive numbers, so near leaves tend to have near numbers.
status grow_cells(const context *ctx, arena *memory, const matrix *X, selection rows,
                  cell_goal goal, cell_tree *tree) PER_ISA(grow_cells);

typedef struct {
    int64_t n_ranks; // Each row gets this many leaves.
    // In each upper level, a row follows this many of its nearest cells. The time grows with it.
    int64_t breadth;
    bool in_floats; // Without this, bytes are used if they can tell neighboring leaves apart.
} cell_query;

// Writes `n_ranks` leaves for the i-th selected row, from leaves[i * n_ranks] on, nearest first by
// an estimate of the distance. If `breadth` or the number of leaves is below `n_ranks`, a list may
// end in entries of -1. Unless `squared` is NULL, it gets the exact squared distances.
status nearest_cells(const context *ctx, const cell_tree *tree, const matrix *X, selection rows,
                     cell_query query, int32_t *leaves, double *squared) PER_ISA(nearest_cells);

// These are sums over the rows of each cell. They can be added across blocks of rows.
typedef struct {
    double *offsets; // The weighted sum of row - center, which is accurate far from the origin too.
    double *weights;
    double *errors; // The weighted sum of squared distances.
} cell_totals;

// Adds the i-th selected row to the totals of cell labels[i]. The centers are doubles.
status add_to_cells(const context *ctx, const matrix *X, selection rows, const double *weights,
                    const int32_t *labels, const matrix *centers,
                    const cell_totals *totals) PER_ISA(add_to_cells);
