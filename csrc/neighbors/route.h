// Whether a search should go through a k-d tree or by brute force. It never affects the result.
#pragma once

#include "distances/pairs.h"
#include "neighbors/kd_tree.h"

// Building a tree costs about as much as this many queries by brute force.
#define QUERIES_PER_BUILD 100

// In smaller tables than 2 to this power, brute force's fixed costs offset what it gains.
#define SMALL_TABLE_BITS 14

// A search visits a number of leaves that is exponential in d; this is the exponent's factor. Brute
// force has a filter, and is harder to beat, where distances are sums of squares.
INLINE double search_growth(metric_kind kind) {
    return kind == MINKOWSKI ? 0.8 : kind == MANHATTAN || kind == CHEBYSHEV ? 1 : 1.5;
}

INLINE bool tree_pays(int64_t n, int64_t d, double n_queries, double growth) {
    return d <= WIDEST_TREE && n_queries >= QUERIES_PER_BUILD &&
           fmax(log2((double)n), SMALL_TABLE_BITS) >= 3 + growth * (double)d;
}
