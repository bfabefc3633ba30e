// The parts of Newton's method under a lasso.
#pragma once

#include "linear/newton.h"

// One feature's values, less the origin. Dense ones have no list of rows.
typedef struct {
    double *values;
    int32_t *rows;
    int64_t count;
    double usual_size; // This is the typical magnitude of its nonzero values.
} feature_column;

// A coefficient that this step may move.
typedef struct {
    const feature_column *column;
    int64_t index, output;
    double start, value;
    double gradient, curvature; // At the start, of the loss and the ridge.
    double ridge, lasso;        // The ridge includes any damping of the step.
} coordinate;

// The quadratic model of the objective about a point.
typedef struct {
    const objective *goal;
    coordinate *coordinates;
    int64_t count;
    bool is_thinned; // The columns are this step's own copies, scaled by the root of the curvature.
    // These are the changes in the scores, output by output. With one output they are multiplied by
    // the curvature, or by its root if the columns are thinned.
    double *changes;
    // With several outputs, this is each row's mean change under its probabilities.
    double *means;
} quadratic;

// For sparse rows and one output. Gives each coordinate a copy of its column, without the entries
// that add next to nothing to the Hessian. Their share of its diagonal joins the ridge.
status thin_columns(quadratic *model, arena *memory) PER_ISA(thin_columns);

// Minimizes the model plus the lasso, until a sweep gains only `share` of what the first did. If
// the whole step gains only `little`, it continues until `last_share`.
status solve_quadratic(quadratic *model, double share, double little,
                       double last_share) PER_ISA(solve_quadratic);

// Returns the predicted decrease of the objective at the coordinates' values, if the loss were
// linear. The solvers call this the step's promise.
double promise_of(const quadratic *model) PER_ISA(promise_of);
