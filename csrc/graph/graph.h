// Methods on a weighted graph, which is a symmetric sparse matrix.
#pragma once

#include "runtime/dispatch.h"
#include "runtime/pool.h"

// Each edge is stored from both of its ends, and a loop once. Weights are positive.
typedef struct {
    int64_t n;
    const int64_t *starts;
    const int32_t *neighbors;
    const double *weights; // NULL if all are 1.
} graph;

typedef struct {
    int64_t *starts;
    int32_t *neighbors;
    double *weights; // NULL if they are not wanted.
} graph_output;

// Makes a graph, with sorted lists, from lists in any order that hold each edge in one direction or
// both. With p and q the weights of the two, an edge has the weight max(p, q) if `mix_ratio` is
// negative, and else mix_ratio (p + q - p q) + (1 - mix_ratio) p q. Edges of weight 0 are left out.
// The output needs room for twice the given edges.
status join_directions(const context *ctx, const graph *directed, double mix_ratio,
                       const graph_output *out) PER_ISA(join_directions);

// Connected communities of high modularity, each labeled by its lowest node.
status leiden(context *ctx, const graph *g, double resolution, uint64_t seed, int32_t *labels,
              double *modularity) PER_ISA(leiden);

// One step of a three-term recurrence on blocks of vectors:
// earlier = factors[0] A current + factors[1] current + factors[2] earlier. A is sparse, and
// `width` is a multiple of 8.
status recurrence_step(const context *ctx, const matrix *A, const double *factors, int64_t width,
                       const double *current, double *earlier) PER_ISA(recurrence_step);
