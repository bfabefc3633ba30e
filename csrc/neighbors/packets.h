// The k nearest for queries in tree order, a vector of them at a time.
#pragma once

#include "neighbors/neighbors.h"

// An insertion costs a pass over the whole list, so longer lists are kept one query at a time.
#define LONGEST_PACKED 256

typedef struct {
    const context *ctx;
    const neighbor_problem *problem;
    int64_t k;
    bool skip_self;
    knn_output out;
} packet_search;

// Writes the results of a band's queries. Those with a near tie for the k-th neighbor are skipped,
// and their rows are listed in `undecided`.
status search_packets(const packet_search *search, selection band, int32_t *undecided,
                      int64_t *n_undecided) PER_ISA(search_packets);
