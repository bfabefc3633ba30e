// Linear classifiers on dense or sparse rows. A model is one row of d weights and an intercept for
// each of its outputs. All arithmetic is in double, but for that of rough.c.
#pragma once

#include "runtime/dispatch.h"
#include "runtime/pool.h"

// From this many coefficients on, a loop over the outputs must check the stop flag.
#define WIDE_MODEL (1 << 18)

// What a pass makes of a row's scores z. The first three are losses, with r their derivative.
typedef enum {
    PASS_SQUARED_HINGE, // One output. `table` receives the second derivative.
    PASS_LOGISTIC,      // The same.
    PASS_SOFTMAX,       // `table` receives the probabilities, class by class.
    PASS_CURVATURE,     // r is the second derivative, from a loss's `table`, times z.
    PASS_SCORES,        // `table` receives z, and nothing is summed.
    PASS_COMBINE,       // r is read from `table`, and there is no model.
} pass_kind;

typedef struct {
    pass_kind kind;
    matrix X;
    const double *origin; // It is subtracted from dense rows, and may be NULL.
    const int32_t *labels;
    int32_t positive_class; // With one output.
    const double *costs;
    int64_t n_outputs;
    const double *model;
    double *table;    // n x n_outputs
    double *margins;  // From a loss of one output: each row's z, times the sign of its class.
    double *sums;     // These are the sums of r (x, 1), in the model's shape.
    double *diagonal; // Of the loss's Hessian, in that shape too; may be NULL.
    double loss;
    int64_t n_curved; // A loss sets this to the number of rows with nonzero curvature.
} linear_pass;

// Reads each row once. Sums are cut into blocks by the problem's shape alone.
status run_linear_pass(const context *ctx, linear_pass *pass) PER_ISA(run_linear_pass);

// PASS_CURVATURE for the softmax on dense rows, in floats. The origin is padded as a `frame`'s is.
status run_rough_curvature(const context *ctx, const linear_pass *pass)
    PER_ISA(run_rough_curvature);

// Adds the products of each of these dense rows with itself, as (x - origin, 1) and times its
// weight, to the upper triangle of `sums`. They are computed in floats.
status add_rough_squares(const context *ctx, const matrix *X, const double *origin, selection rows,
                         const double *weights, double *sums,
                         int64_t sums_stride) PER_ISA(add_rough_squares);

// A machine is one classifier. With one output, machine m separates class `first_class + m` from
// the rest. The softmax is one machine with an output for each class.
typedef struct {
    pass_kind loss;
    matrix X;
    const double *origin; // It is subtracted from dense rows, and may be NULL.
    const int32_t *labels;
    int64_t n_machines, first_class, n_outputs;
    const double *costs; // n, or n_machines x n if `costs_differ`.
    const double *ridge; // This is the L2 penalty of each feature, and last the intercept's.
    const double *lasso; // This is the L1 penalty in the same layout, or NULL for none.
    bool costs_differ, fit_intercept;
    // Each machine gets one thread, instead of all in turn. The result is the same.
    bool side_by_side;
    // The fit ends with a step whose predicted decrease is below this share of the objective.
    double tol;
    int64_t max_iter;
    double *model; // The start, and then the result.
    int64_t *n_iter;
    int32_t *converged;
} newton_problem;

// Returns OVERFLOWED if the objective overflows at the starting point.
status newton_descent(context *ctx, const newton_problem *problem) PER_ISA(newton_descent);

// Machine m separates class `first_class + m` from the rest.
typedef struct {
    matrix X;
    const int32_t *labels;
    int64_t n_machines, first_class;
    const double *costs; // n, or n_machines x n if `costs_differ`.
    bool costs_differ, squared;
    double bias_feature, tol; // The intercept is the weight of a feature of this constant value.
    int64_t max_iter;
    uint64_t seed;
    double *model;
    int64_t *n_iter;
    int32_t *converged;
} dual_problem;

status dual_descent(context *ctx, const dual_problem *problem) PER_ISA(dual_descent);

typedef struct {
    matrix X;
    const int32_t *signs; // +1 or -1
    const double *steps;  // Each row's learning rate.
    int32_t *order;       // The rows to visit. Shuffled in place, if at all.
    int64_t n_visits;
    bool shuffle, fit_intercept;
    uint64_t seed;
    double l2_step, l1_step; // The penalties' share of one visit.
    double *model;
    double *l1_applied; // For each weight, and last the total that is due. NULL without l1_step.
    double loss;
    int64_t n_mistakes;
} perceptron_state;

status perceptron_epoch(const context *ctx, perceptron_state *state) PER_ISA(perceptron_epoch);
