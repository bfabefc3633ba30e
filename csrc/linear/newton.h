// The parts of Newton's method, for one machine. Vectors have the model's shape, k x (d + 1).
#pragma once

#include "linear/linear.h"
#include "runtime/memory.h"

// A model, and what one pass finds there.
typedef struct {
    double *model, *gradient;
    double *diagonal; // Of the loss's Hessian, without the ridge.
    double *margins;  // For each row, if there is one output.
    double value;
    int64_t n_curved; // Rows that count in the Hessian.
} newton_point;

typedef struct {
    const context *ctx;
    const newton_problem *problem;
    const double *costs;
    int32_t positive_class;
    int64_t size;  // Of a vector.
    double *table; // The curvature at the point that was evaluated last: see `pass_kind`.
} objective;

// out = factor * a, or zeros if `a` is NULL.
status scale_vector(const objective *goal, double factor, const double *a,
                    double *out) PER_ISA(scale_vector);

// out = a + factor * b
status add_multiple(const objective *goal, const double *a, double factor, const double *b,
                    double *out) PER_ISA(add_multiple);

status inner_product(const objective *goal, const double *a, const double *b,
                     double *out) PER_ISA(inner_product);

// sums += ridge * x. An intercept that is not fitted gets 0, and so never moves.
status add_ridge(const objective *goal, const double *x, double *sums) PER_ISA(add_ridge);

// A task for each output, on the pool if the model has more than FEWEST_SHARED values.
#define FEWEST_SHARED 4096
status for_outputs(const objective *goal, task_function run, void *job) PER_ISA(for_outputs);

// Sets all of a point but its model, and the curvature. The gradient leaves out the lasso.
status evaluate(const objective *goal, newton_point *at) PER_ISA(evaluate);

// Newton's method under a lasso, from `point`, which holds the result. `trial` is scratch memory.
status descend_with_lasso(context *root, const objective *goal, newton_point *point,
                          newton_point *trial, int64_t machine) PER_ISA(descend_with_lasso);

#define SUFFICIENT_DECREASE 1e-4
#define ROUNDING 1e-14
// Up to this many values, a problem can afford exact steps.
#define SMALL_PROBLEM 50000

// Loops over the outputs call this. It skips the check for small models, where that would dominate.
INLINE status check_between_outputs(const objective *goal) {
    return goal->size >= WIDE_MODEL ? checkpoint(goal->ctx) : OK;
}

// The preconditioner starts as the Hessian's diagonal. Once Hessian products have cost as much as a
// factorization would, it becomes the Cholesky factor of each output's own Hessian on a sample of
// rows, which also handles correlated features.
typedef struct {
    arena *memory;
    double *factors; // NULL until they are first made.
    // Both count Hessian products: the cost of new factors, and the work since the last.
    double price, spent;
    bool is_fresh;  // Whether the factors are those of the current point.
    bool in_floats; // Hessian products at the current point are computed in floats.
} preconditioner;

// Moves to a point, with new factors if they are due.
status update_preconditioner(const objective *goal, const newton_point *at,
                             preconditioner *helper) PER_ISA(update_preconditioner);

status precondition(const objective *goal, const newton_point *at, const preconditioner *helper,
                    const double *residual, double *out) PER_ISA(precondition);

// Finds the multiple of `step`, at least 1, that roughly minimizes the objective of one output.
// `to` is `from` plus the step, whose slope is `-promised`. It reads only the margins, not the
// rows.
status best_length(const objective *goal, const newton_point *from, const newton_point *to,
                   const double *step, double promised, double *length) PER_ISA(best_length);
