// The inner loops of the methods that learn a Mahalanobis distance.
#pragma once

#include "runtime/dispatch.h"
#include "runtime/pool.h"

typedef struct {
    matrix differences; // Doubles, one row for each pair: the similar ones, then the dissimilar.
    int64_t n_similar;
    double *targets; // The squared distance that each pair should have, which the slack moves.
    double gamma, tol;
    int64_t max_iter;
} itml_problem;

typedef struct {
    int64_t n_iter;
    bool converged;
} itml_result;

// A is d x d and positive definite: the prior on entry, and the learned matrix on return.
status itml(context *ctx, const itml_problem *problem, double *A, itml_result *fit) PER_ISA(itml);

// The expected number of rows that a random neighbor classifies correctly, and its gradient by each
// coordinate of `points`, which are at least two rows of doubles.
status nca_gradient(context *ctx, const matrix *points, const int32_t *labels, double *objective,
                    double *gradient) PER_ISA(nca_gradient);
