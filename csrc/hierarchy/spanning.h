// A minimum spanning tree as a list of its n - 1 edges, and the methods that cut it into k parts.
// Row i stands for counts[i] equal rows, or for one if `counts` is NULL.
#pragma once

#include "hierarchy/hierarchy.h"

typedef struct {
    int64_t n;
    const int32_t *ends; // Edge i joins the rows ends[2 i] and ends[2 i + 1].
} tree_edges;

// The tree of `single_linkage`, with the shortest edge first.
status spanning_edges(context *ctx, const neighbor_problem *problem, const reachability *options,
                      double *cores, int32_t *ends, double *lengths) PER_ISA(spanning_edges);

// Under mutual reachability, the edges from a row to those of its neighbors that have no greater
// core distance all have one length, so many trees are minimal. Given any of them, this writes the
// one that takes such edges row by row, in the order of the n x n_listed `neighbors`.
status settle_ties(const context *ctx, const tree_edges *given, const double *lengths,
                   const int64_t *neighbors, int64_t n_listed, const double *cores,
                   int32_t *ends) PER_ISA(settle_ties);

// The edges are listed shortest first. `parts` gets each row's cluster, as a number below n.
status genie(const context *ctx, const tree_edges *tree, const int64_t *counts, int64_t k,
             double gini_threshold, int64_t *parts) PER_ISA(genie);

// The edges and `parts` are as for `genie`. No part gets fewer rows than `min_size`, or than the
// share `min_share` of an even part, unless k parts are otherwise impossible. With `skip_leaves`,
// the leaves of the tree are not counted.
status lumbermark(const context *ctx, const tree_edges *tree, const int64_t *counts, int64_t k,
                  int64_t min_size, double min_share, bool skip_leaves,
                  int64_t *parts) PER_ISA(lumbermark);
