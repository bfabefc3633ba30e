// What the steps of Leiden's method share.
//
// With k a node's degree, K the sum of a community's, and w the weight between the two, the node
// adds w - penalty k K to that community's part of the modularity, up to a constant factor.
#pragma once

#include "graph/graph.h"
#include "runtime/memory.h"
#include "runtime/random.h"

// A gain below this share of a node's degree may be rounding, and could move it back and forth.
#define LEAST_GAIN 1e-11
// The labels of up to this many nodes stay in the cache.
#define CACHED_NODES 200000

// The weights from one node or group to each label. They are all 0 between uses.
typedef struct {
    _Alignas(CACHE_LINE) double *weights;
    int32_t *labels; // Those whose weight is not 0.
    int64_t count;
} tally;

typedef struct {
    context *ctx;
    double penalty; // The resolution over the sum of all degrees.
    generator rng;
    tally *tallies; // For each thread.
} leiden_state;

// A level is one graph in the series. Each node stands for a group of the previous level's nodes.
typedef struct {
    graph g;
    const double *degrees;
    int32_t *communities; // Numbered below g.n.
} level;

// The nodes of each label, in rising order.
typedef struct {
    int64_t count;
    int64_t *starts;
    int32_t *nodes;
} grouping;

INLINE selection group_of(const grouping *groups, int64_t label) {
    return row_list(groups->nodes + groups->starts[label],
                    groups->starts[label + 1] - groups->starts[label]);
}

INLINE void add_to_tally(tally *t, int32_t label, double weight) {
    double before = t->weights[label];
    t->labels[t->count] = label;
    t->count += before == 0;
    t->weights[label] = before + weight;
}

INLINE void clear_tally(tally *t) {
    for (int64_t at = 0; at < t->count; at++) t->weights[t->labels[at]] = 0;
    t->count = 0;
}

INLINE void prefetch_edges(const graph *g, int64_t node) {
    __builtin_prefetch(g->neighbors + g->starts[node]);
    __builtin_prefetch(g->neighbors + g->starts[node] + 16);
    if (g->weights) __builtin_prefetch(g->weights + g->starts[node]);
}

// Fetches the labels of a node's neighbors, whose list should have been fetched before.
INLINE void prefetch_labels(const graph *g, int64_t node, const int32_t *labels) {
    if (g->n < CACHED_NODES) return;
    for (int64_t at = g->starts[node], end = g->starts[node + 1]; at < end; at++)
        __builtin_prefetch(labels + g->neighbors[at]);
}

// Renumbers labels below n from 0, by their first node, and groups the nodes by them.
status group_nodes(arena *memory, int32_t *labels, int64_t n, grouping *groups)
    PER_ISA(group_nodes);

// Moves nodes to other communities until none gains by that.
status move_nodes(leiden_state *state, const level *at) PER_ISA(move_nodes);

// Cuts each community into connected parts, and gives each node the label of its part.
status refine_communities(leiden_state *state, const level *at, const grouping *communities,
                          int32_t *parts) PER_ISA(refine_communities);

// Makes a node of each part, in the community of its members. Loops are left out.
status aggregate(leiden_state *state, arena *memory, const level *fine, const int32_t *parts,
                 const grouping *groups, level *coarse) PER_ISA(aggregate);
