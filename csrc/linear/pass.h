// What the ways of making a pass share. Rows go through a loss a chunk at a time.
#pragma once

#include "linear/linear.h"
#include "runtime/memory.h"

#define CHUNK 64

typedef struct {
    double *staged, *z, *h; // z and h hold CHUNK values for each output.
} pass_scratch;

typedef struct {
    double loss;
    int64_t n_curved;
} tally;

// For a loss or PASS_CURVATURE: replaces the scores in z by their factors. A loss also fills h with
// the factors of the diagonal, and adds to the tally.
void find_factors(const linear_pass *pass, selection rows, pass_scratch *own,
                  tally *found) PER_ISA(find_factors);

// Whether `run_pass_by_features` can make this pass, and would be the quicker way.
bool suits_pass_by_features(const linear_pass *pass) PER_ISA(suits_pass_by_features);
status run_pass_by_features(const context *ctx, linear_pass *pass) PER_ISA(run_pass_by_features);
