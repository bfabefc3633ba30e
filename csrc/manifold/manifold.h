// The two loops of UMAP (McInnes, Healy and Melville 2018): from distances to the weights of a
// graph, and from that graph to points on a map.
#pragma once

#include "runtime/dispatch.h"
#include "runtime/pool.h"

// Each of n rows has k distances d, and an offset. Writes exp(-max(0, d - offset) / sigma), where
// the row's sigma makes these add up to `total`, unless it would have to be too small.
status neighbor_weights(const context *ctx, const double *distances, const double *offsets,
                        int64_t n, int64_t k, double total,
                        float *weights) PER_ISA(neighbor_weights);

typedef struct {
    int64_t n_rows, n_dims;
    // The rows' edges, as a CSR matrix with weights of at least 0.
    const int64_t *starts;
    const int32_t *neighbors;
    const float *weights;
    // Edges lead to these points, which do not move. If this is NULL, they lead to the rows.
    const float *anchors;
    int64_t n_anchors;
    double a, b; // Points at the distance r have the similarity 1 / (1 + a r^2b).
    double learning_rate, repulsion;
    int64_t n_epochs, n_negatives;
    uint64_t seed;
} layout_problem;

// Moves the points, which hold the start. With anchors, no row's result depends on the other rows.
status optimize_layout(context *ctx, const layout_problem *problem,
                       float *points) PER_ISA(optimize_layout);
