// The state of an assignment under limits on the sizes.
#pragma once

#include "containers/heap.h"
#include "prototypes/prototypes.h"

#define NO_POINT -1

// The cheapest points to move from one cluster to another, by what that adds to the cost. A point
// that has left is dropped only when it comes to the top.
typedef struct {
    heap cheapest;
    int64_t capacity;
    double beyond; // This bounds from below the added cost of any point not in the heap.
} offers;

typedef struct {
    context *ctx;
    const sized_problem *problem;
    block_scratch *scratch;
    arena *memory;
    selection points; // Labels and lists go by a point's position among these.
    int64_t k;
    double *prices;
    int32_t *labels;
    double *costs; // Or NULL.

    int32_t *firsts, *nexts, *previous; // The members of each cluster, as a linked list.
    int64_t n_offered;                  // Each pair of clusters starts with this many offers.
    offers *offered;                    // k x k
    double *least;     // (k + 1) x (k + 1): at most what the cheapest move along each edge adds.
    double *own_costs; // k, for one point.
} transport;

INLINE double *least_of(const transport *t, int64_t from, int64_t to) {
    return &t->least[from * (t->k + 1) + to];
}

// Lists each cluster's members, and the cheapest of them to move to each other cluster.
status list_offers(transport *t) PER_ISA(list_offers);

// Makes `least` exact for this pair of clusters, and puts the cheapest point on top of its heap.
status renew_offers(transport *t, int64_t from, int64_t to) PER_ISA(renew_offers);

status move_point(transport *t, int32_t point, int32_t to) PER_ISA(move_point);
