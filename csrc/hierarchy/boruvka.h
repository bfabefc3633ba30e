// The state of Borůvka's method. Points are numbered by their position in the k-d tree, and weights
// are reduced distances.
#pragma once

#include "containers/union_find.h"
#include "hierarchy/merges.h"

#define POINTS_PER_TASK 2048
#define MIXED -1
#define NOBODY -1

typedef struct {
    int32_t n_roots, n_crossing; // The first n_crossing roots have an edge that is not yet taken.
    int32_t largest, n_contenders;
} subtree_tally;

typedef struct {
    context *ctx;
    const pairs *source;
    const reachability *options;
    norm how;
    kd_tree tree;
    int32_t *subtrees; // Each subtree is one task.
    subtree_tally *tallies;
    int64_t n_subtrees;
    int32_t *rows;      // The row at each position.
    int32_t *positions; // This inverts `rows`, if the options name core rows.

    int64_t list_length;
    int32_t *lists;              // Each point lists its nearest points, in order.
    double *cores, *least_cores; // These are each point's core distance, and each node's least.

    // Each point has its best outgoing edge so far, and a lower bound on the edges that it has not
    // seen. If weights <= unseen, that edge is the best there is. An edge whose ends are now in one
    // component is stale, and is replaced only once the point could win.
    int32_t *partners;
    double *weights, *unseen;

    union_find sets;
    int32_t *components;      // Each point's root.
    int32_t *node_components; // This is the root of all of a node's points, or MIXED.
    // From its first position on, a subtree lists its roots, and the points that may win the round.
    int32_t *roots, *contenders;
    int64_t n_roots;
    int32_t largest;
    int32_t *sizes;           // For each root, this counts its component's points.
    _Atomic double *best;     // This is the weight of its cheapest outgoing edge.
    _Atomic int32_t *winners; // The winner is the point that has that edge.
    merge_list *merges;
} boruvka_state;

// Builds the tree and the lists, and makes each point a component.
status start_boruvka(boruvka_state *state, arena *memory) PER_ISA(start_boruvka);

// Finds the winner of every component but the largest.
status find_cheapest_edges(boruvka_state *state) PER_ISA(find_cheapest_edges);

INLINE kd_node subtree_of(const boruvka_state *state, int64_t task) {
    return state->tree.nodes[state->subtrees[task]];
}

INLINE bool holds(kd_node node, int32_t point) {
    return point >= node.first && point < node.first + node.count;
}

INLINE void open_round(boruvka_state *state, int32_t root) {
    atomic_store_explicit(&state->best[root], INFINITY, memory_order_relaxed);
    atomic_store_explicit(&state->winners[root], INT32_MAX, memory_order_relaxed);
}

INLINE double distance_between(space in, const kd_tree *tree, int32_t a, int32_t b) {
    double reduced = 0;
    for (int64_t j = 0; j < in.d; j++) {
        const double *column = tree->coordinates + j * tree_stride(tree->n);
        reduced = add_gap(in.how, reduced, column[a] - column[b]);
    }
    return reduced;
}

// Multiplying the core distances by alpha is equivalent to dividing the other distances by it.
INLINE double reduced_alpha(const boruvka_state *state) {
    double alpha = state->options->alpha;
    return state->source->kind == EUCLIDEAN ? alpha * alpha : alpha;
}
