// The k nearest for queries in tree order, a vector of them at a time.
#pragma once

#include "neighbors/neighbors.h"

// An insertion costs a pass over the whole list, so longer lists are kept one query at a time.
#define LONGEST_PACKED 256
// With more indexed rows than this for each query, neighbouring queries share too few leaves.
#define SPARSEST_PACKED 16

typedef struct {
    const context *ctx;
    const neighbor_problem *problem;
    int64_t k;
    bool skip_self;
    knn_output out;
} packet_search;

INLINE bool packets_pay(const neighbor_problem *problem, selection queries, int64_t k) {
    return problem->tree && queries.index && k < LONGEST_PACKED &&
           problem->tree->n <= SPARSEST_PACKED * queries.count &&
           norm_of(&problem->source) != NO_NORM && problem->source.kind != COSINE;
}

// Writes the results of a band's queries. Those with a near tie for the k-th neighbor are skipped,
// and their rows are listed in `undecided`.
status search_packets(const packet_search *search, selection band, int32_t *undecided,
                      int64_t *n_undecided) PER_ISA(search_packets);
