// Gaussian mixtures by expectation-maximization (Dempster, Laird and Rubin 1977). All arithmetic
// is in double, on direct differences from the means. Ties: the lowest component.
#pragma once

#include <math.h>

#include "runtime/dispatch.h"
#include "runtime/memory.h"
#include "runtime/pool.h"

typedef enum { FULL, TIED, DIAGONAL, SPHERICAL } covariance_kind;

// Covariances and factors have the shape k x d x d, d x d, k x d or k, by kind.
typedef struct {
    covariance_kind kind;
    int64_t k, d;
    double *weights, *means, *covariances;
    double *factors;           // Upper triangular U with U U' the precision, or its diagonal.
    const double *log_weights; // Unless NULL, the E step reads these instead of the weights.
} mixture;

typedef struct {
    matrix X;              // Dense.
    const double *weights; // NULL for all ones.
} weighted_rows;

INLINE bool has_matrices(covariance_kind kind) { return kind == FULL || kind == TIED; }
INLINE int64_t covariance_size(const mixture *model) {
    int64_t each = has_matrices(model->kind) ? model->d * model->d
                   : model->kind == DIAGONAL ? model->d
                                             : 1;
    return model->kind == TIED ? each : model->k * each;
}

// Below, r is a row's weight times its responsibility, and e is the row minus the component's
// anchor, which is the point that its moments are taken about.
typedef struct {
    double *weights; // These are the k sums of r.
    double *sums;    // These are the k x d sums of r e.
    double *squares; // These are the k x d x d sums of r e e', or their k x d diagonals.
    double log_likelihood;
} moments;

// Responsibilities that do not come from the model: one of the two is set.
typedef struct {
    const int32_t *labels;
    const double *table; // n x k
} memberships;

// One pass over the rows, with the model's responsibilities unless others are `given`.
status gather_moments(const context *ctx, const weighted_rows *data, const mixture *model,
                      const memberships *given, const double *anchors,
                      moments *out) PER_ISA(gather_moments);

// Any output may be NULL. `table` is n x k, of X's type.
status score_rows(context *ctx, const matrix *X, const mixture *model, int64_t *labels,
                  double *log_densities, void *table) PER_ISA(score_rows);

// The M step, from moments about the model's means. `collapsed` is set if a covariance is singular.
status maximize(const context *ctx, const moments *found, double ridge, mixture *model,
                bool *collapsed) PER_ISA(maximize);

// Moments lose precision when a mean moves far. In that case this writes the new means and returns
// true, and the caller should compute the moments again about those.
bool find_safer_means(const moments *found, const mixture *model, double ridge,
                      double *means) PER_ISA(find_safer_means);

INLINE bool has_converged(double earlier_bound, double bound, double tol) {
    return fabs(bound - earlier_bound) < tol;
}

// Runs one iteration or, with `given`, makes a first model. The log-likelihood is the old model's,
// divided by the total weight.
status em_step(const context *ctx, const weighted_rows *data, const memberships *given,
               double ridge, mixture *model, double *log_likelihood,
               bool *collapsed) PER_ISA(em_step);

typedef struct {
    int64_t max_iter;
    double tol, ridge;
} em_options;

typedef struct {
    double lower_bound; // On entry, the one to compare the first iteration with.
    int64_t n_iter;
    bool converged, collapsed;
} em_result;

// `history` receives each iteration's lower bound.
status expectation_maximization(context *ctx, const weighted_rows *data, const em_options *options,
                                mixture *model, double *history,
                                em_result *result) PER_ISA(expectation_maximization);
