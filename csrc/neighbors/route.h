// Whether a search should go through a k-d tree or by brute force. It never affects the result.
#pragma once

#include "distances/pairs.h"
#include "neighbors/kd_tree.h"

// Building a tree costs about as much as this many queries by brute force.
#define QUERIES_PER_BUILD 100

// Tables below 2 to this power count as that size, because brute force has fixed costs too.
#define SMALL_TABLE_BITS 14

// A tree search visits about 2^(growth * d) leaves, and this returns the growth. It is larger for
// sums of squares, because brute force has a filter for them and is harder to beat.
INLINE double search_growth(metric_kind kind) {
    return kind == MINKOWSKI ? 0.8 : kind == MANHATTAN || kind == CHEBYSHEV ? 1 : 1.5;
}

INLINE bool tree_pays(int64_t n, int64_t d, double n_queries, double growth) {
    return d <= WIDEST_TREE && n_queries >= QUERIES_PER_BUILD &&
           fmax(log2((double)n), SMALL_TABLE_BITS) >= 3 + growth * (double)d;
}
