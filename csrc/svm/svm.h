// Kernel SVMs: one for each pair of classes, or a single one for any problem of smo.h.
//
// Pairs come in the order (0, 1), (0, 2) ... (1, 2) ..., and the first class of a pair is the
// positive one. Coefficients have LIBSVM's layout: of n_classes - 1 rows, a point of class c has
// its coefficient against class o in row o if o < c, and otherwise in row o - 1.
#pragma once

#include "kernels/kernels.h"

typedef enum {
    SMO_CONVERGED,
    SMO_CAPPED,
    SMO_IMPRECISE,   // Rounding in the gradient exceeds the tolerance.
    SMO_INSEPARABLE, // Costs are infinite, and there is no margin.
} smo_ending;

// All doubles, so that an array of these is a table.
typedef struct {
    double intercept, squared_norm, primal, dual, n_iter, ending;
    double half_width; // Where each side keeps its sum, half the gap between their intercepts.
} smo_outcome;

typedef struct {
    const mercer_kernel *kernel;
    double tol, cache_bytes;
    int64_t max_iter;
    bool shrinking;
} smo_settings;

typedef struct {
    smo_settings settings;
    double nu; // 0 for the form with C. Otherwise the costs are the rows' weights.
    int64_t n_classes;
    // Class c has the points from class_starts[c] on, and at least one.
    const int64_t *class_starts;
    const int32_t *rows; // Each point's row in the kernel.
    const double *costs; // Positive, and all finite or all infinite.
    double *coefficients;
    smo_outcome *outcomes;
} svm_problem;

status fit_pairs(context *ctx, const svm_problem *problem) PER_ISA(fit_pairs);

typedef struct {
    smo_settings settings;
    int64_t n;
    const int32_t *rows; // Points that share a row of the kernel should be neighbors.
    const double *targets, *bounds;
    double side_total; // The sum of |beta| at the start, on each side that has points.
    bool keeps_sides;
    double *beta;
    smo_outcome *outcome;
} machine_problem;

status fit_machine(context *ctx, const machine_problem *problem) PER_ISA(fit_machine);

typedef struct {
    const mercer_kernel *kernel; // From the support vectors, in order of class, to the queries.
    int64_t n_classes;
    const int64_t *class_starts;
    const double *coefficients, *intercepts;
    // For each query, either every pair's decision, or each class's votes and summed decisions.
    // A decision of 0 votes for the second class, as in LIBSVM.
    double *decisions, *votes, *confidences;
} svm_queries;

status decide_pairs(context *ctx, const svm_queries *queries) PER_ISA(decide_pairs);

INLINE int64_t count_pairs(int64_t n_classes) { return n_classes * (n_classes - 1) / 2; }
INLINE int64_t pair_number(int64_t n_classes, int64_t first, int64_t second) {
    return count_pairs(n_classes) - count_pairs(n_classes - first) + second - first - 1;
}
