// Truncated Newton: minimize the sum of ridge * model^2 / 2 and of each row's cost times its loss.
// Steps come from preconditioned conjugate gradients, and every product with X is one pass.
#include "linear/newton.h"

#include "simd/vec.h"

// These are the tolerances on a step's residual, relative to the gradient. Small problems can
// afford exact steps. If their values times their outputs exceed SMALL_PROBLEM, only the last is
// exact.
#define ROUGH_STEP 0.1
#define EXACT_STEP 1e-6
#define MOST_PRODUCTS 1000
// Products in floats (rough.c) need this many outputs and features. With fewer, reading the rows
// takes longer than the arithmetic, so floats save nothing.
#define FEWEST_ROUGH_OUTPUTS 6
#define NARROWEST_ROUGH 48
// An exact preconditioner gives conjugate-gradient steps of length 1. A length below this shows
// that its sample missed a steep direction.
#define SHORT_LENGTH 0.25
// A step within this share of its best length is not worth another pass.
#define NEAR_BEST 0.1
// A curvature that falls below this fraction in one step has faded. An outlier's falls to 1 / e.
#define FADED 0.75

typedef struct {
    objective goal;
    newton_point point, trial;
    preconditioner helper;
    double *step, *residual, *direction, *product; // `product` holds the solved residual too.
} solver;

static linear_pass pass_of(const objective *goal, pass_kind kind, const double *model,
                           double *sums) {
    const newton_problem *problem = goal->problem;
    return (linear_pass){.kind = kind,
                         .X = problem->X,
                         .origin = problem->origin,
                         .labels = problem->labels,
                         .positive_class = goal->positive_class,
                         .costs = goal->costs,
                         .n_outputs = problem->n_outputs,
                         .model = model,
                         .table = goal->table,
                         .sums = sums};
}

status evaluate(const objective *goal, newton_point *at) {
    const newton_problem *problem = goal->problem;
    linear_pass pass = pass_of(goal, problem->loss, at->model, at->gradient);
    pass.diagonal = at->diagonal;
    pass.margins = at->margins;
    TRY(run_linear_pass(goal->ctx, &pass));
    TRY(add_ridge(goal, at->model, at->gradient));
    double penalty = 0;
    for (int64_t first = 0, width = problem->X.n_cols + 1; first < goal->size; first += width) {
        for (int64_t j = 0; j < width; j++)
            penalty += problem->ridge[j] * at->model[first + j] * at->model[first + j];
        for (int64_t j = 0; problem->lasso && j < width; j++)
            penalty += 2 * problem->lasso[j] * fabs(at->model[first + j]);
        TRY(check_between_outputs(goal));
    }
    at->value = pass.loss + penalty / 2;
    at->n_curved = pass.n_curved;
    return OK;
}

// Products in floats err by about 1e-7 of the Hessian's trace, which must be well below the ridge.
// The limits on the ridge and the costs then keep all terms within the range of floats.
static bool allows_floats(const solver *s) {
    const newton_problem *problem = s->goal.problem;
    int64_t k = problem->n_outputs, d = problem->X.n_cols;
    double ridge = problem->ridge[0];
    if (is_sparse(&problem->X) || k < FEWEST_ROUGH_OUTPUTS || d < NARROWEST_ROUGH ||
        k * d >= WIDE_MODEL || n_stored(&problem->X) <= SMALL_PROBLEM || ridge < 1e-8 ||
        ridge > 1e8)
        return false;
    for (const double *own = s->point.diagonal; own < s->point.diagonal + k * (d + 1);
         own += d + 1) {
        double trace = 0;
        for (int64_t j = 0; j < d; j++) trace += own[j];
        if (!(trace < 1e6 * ridge && own[d] > 1e-8 && own[d] < 1e12)) return false;
    }
    return true;
}

static status multiply_by_hessian(const objective *goal, const double *x, bool in_floats,
                                  double *product) {
    linear_pass pass = pass_of(goal, PASS_CURVATURE, x, product);
    TRY(in_floats ? run_rough_curvature(goal->ctx, &pass) : run_linear_pass(goal->ctx, &pass));
    return add_ridge(goal, x, product);
}

// Bounds how much more the objective could fall, using the ridge as a lower bound on the curvature.
static double most_left(const solver *s, const double *slopes) {
    const newton_problem *problem = s->goal.problem;
    if (!problem->ridge[0]) return INFINITY;
    int64_t d = problem->X.n_cols;
    double sum = 0;
    for (int64_t first = 0; first < s->goal.size; first += d + 1) {
        const double *residual = slopes + first;
        double least = problem->ridge[d] ? problem->ridge[d] : s->point.diagonal[first + d];
        sum += dot(residual, residual, d) / problem->ridge[0];
        sum += residual[d] * residual[d] / fmax(least, DBL_MIN);
    }
    return sum / 2;
}

// Solves for the Newton step. A predicted decrease of at most `little` ends the fit, so such a step
// is solved more carefully. Returns early, with `is_done` false, if it would be much cheaper to
// factor a new preconditioner.
static status conjugate_gradients(solver *s, double little, bool *is_done) {
    const objective *goal = &s->goal;
    int64_t size = goal->size;
    double *step = s->step, *residual = s->residual, *direction = s->direction;
    double *product = s->product;
    TRY(scale_vector(goal, 0, NULL, step));
    TRY(scale_vector(goal, -1, s->point.gradient, residual));
    TRY(precondition(goal, &s->point, &s->helper, residual, direction));
    double error, curvature, slope;
    TRY(inner_product(goal, residual, direction, &error));
    double first_error = error;
    int64_t n_values = n_stored(&goal->problem->X);
    bool is_trusted = s->helper.is_fresh, doubted = false;
    *is_done = true;
    for (int n_products = 0; n_products < MOST_PRODUCTS; n_products++) {
        if (++s->helper.spent > 2 * s->helper.price && !s->helper.is_fresh) {
            *is_done = false;
            return OK;
        }
        TRY(multiply_by_hessian(goal, direction, s->helper.in_floats, product));
        TRY(inner_product(goal, direction, product, &curvature));
        double length = error / curvature, earlier = error;
        if (!(curvature > 0)) {
            if (n_products == 0) memcpy(step, direction, size * sizeof *step);
            break;
        }
        TRY(add_multiple(goal, step, length, direction, step));
        TRY(add_multiple(goal, residual, -length, product, residual));
        TRY(precondition(goal, &s->point, &s->helper, residual, product));
        TRY(inner_product(goal, s->point.gradient, step, &slope));
        TRY(inner_product(goal, residual, product, &error));
        double promised = -slope;
        is_trusted &= length > SHORT_LENGTH;
        bool is_last = promised <= little;
        bool is_small = n_values * (is_last ? 1 : goal->problem->n_outputs) <= SMALL_PROBLEM;
        if (!(error > first_error * EXACT_STEP * EXACT_STEP)) break;
        if (!is_small && error <= first_error * ROUGH_STEP * ROUGH_STEP) {
            // Without a good, fresh preconditioner, one steep direction of correlated or uncentered
            // features dominates the residual, and hides all the others.
            doubted |= is_last && !is_trusted;
            if (!doubted || most_left(s, residual) <= fmax(little, promised)) break;
        }
        TRY(add_multiple(goal, product, error / earlier, direction, direction));
    }
    return OK;
}

static status find_step(solver *s, double little) {
    s->helper.in_floats = allows_floats(s);
    for (bool is_done = false; !is_done;) {
        TRY(update_preconditioner(&s->goal, &s->point, &s->helper));
        TRY(conjugate_gradients(s, little, &is_done));
    }
    return OK;
}

static status try_length(solver *s, double length) {
    TRY(add_multiple(&s->goal, s->point.model, length, s->step, s->trial.model));
    return evaluate(&s->goal, &s->trial);
}

static void accept_trial(solver *s) {
    newton_point left = s->point;
    s->point = s->trial;
    s->trial = left;
}

// Moves the point along the step, unless no length lowers the objective by more than rounding.
static status take_step(solver *s, double promised, bool *has_moved) {
    double length = 1, best = 1, value = s->point.value;
    TRY(try_length(s, length));
    // A step that is too long is only halved. Its best length would stop at the first row to cross
    // the hinge's margin, so that such rows would join the Hessian one step at a time.
    if (s->point.margins && s->trial.value < value && promised > 0)
        TRY(best_length(&s->goal, &s->point, &s->trial, s->step, promised, &best));
    if (best > 1 + NEAR_BEST) TRY(try_length(s, length = best));
    *has_moved = false;
    while (!(s->trial.value <= value - SUFFICIENT_DECREASE * length * promised)) {
        length /= 2;
        if (!(length * promised > ROUNDING * value)) return OK;
        TRY(try_length(s, length));
    }
    accept_trial(s);
    *has_moved = true;
    return OK;
}

// Without a penalty, separable classes have no optimum, and the objective falls to 0.
static double negligible_value(const objective *goal) {
    const newton_problem *problem = goal->problem;
    if (problem->ridge[0] || problem->ridge[problem->X.n_cols]) return 0;
    double least = INFINITY;
    for (int64_t row = 0; row < problem->X.n_rows; row++)
        if (goal->costs[row] > 0 && goal->costs[row] < least) least = goal->costs[row];
    return fmax(problem->tol * problem->tol, ROUNDING) * least;
}

// Tests the gradient, because a small predicted decrease does not prove convergence. One outlier
// can hold nearly all the curvature, and until it leaves the margin every step is tiny.
static bool is_level(const solver *s) {
    const newton_problem *problem = s->goal.problem;
    double steepest = 0, total_cost = 0;
    for (int64_t j = 0; j < s->goal.size; j++)
        if (fabs(s->point.gradient[j]) > steepest) steepest = fabs(s->point.gradient[j]);
    for (int64_t row = 0; row < problem->X.n_rows; row++) total_cost += s->goal.costs[row];
    return steepest <= problem->tol * total_cost ||
           most_left(s, s->point.gradient) <= problem->tol * s->point.value;
}

// Handles a step whose gain is lost in rounding although the gradient is steep. If the curvature
// stays the same along the step, this is the optimum. If it fades, an outlier is still leaving the
// margin, and the point moves on in steps that double for as long as the slope is downhill.
static status cross_plateau(solver *s, bool *has_moved) {
    const double *ridge = s->goal.problem->ridge;
    int64_t width = s->goal.problem->X.n_cols + 1;
    TRY(try_length(s, 1));
    *has_moved = false;
    if (!(s->trial.value <= s->point.value * (1 + 16 * ROUNDING))) return OK;
    for (int64_t first = 0; first < s->goal.size; first += width)
        for (int64_t j = 0; j < width; j++)
            *has_moved |= s->trial.diagonal[first + j] + ridge[j] <
                          FADED * (s->point.diagonal[first + j] + ridge[j]);
    double slope = *has_moved ? -1 : 0;
    for (double length = 1; slope < 0; length *= 2) {
        accept_trial(s);
        TRY(try_length(s, length));
        TRY(inner_product(&s->goal, s->trial.gradient, s->step, &slope));
    }
    // The table belongs to the last trial, so the point is evaluated again.
    return *has_moved ? evaluate(&s->goal, &s->point) : OK;
}

static status descend(context *root, solver *s, int64_t machine) {
    const newton_problem *problem = s->goal.problem;
    TRY(evaluate(&s->goal, &s->point));
    double extent = s->point.value, negligible = negligible_value(&s->goal);
    for (int64_t first = 0, width = problem->X.n_cols + 1; first < s->goal.size; first += width) {
        for (int64_t j = 0; j < width; j++)
            extent += s->point.diagonal[first + j] + problem->ridge[j];
        TRY(check_between_outputs(&s->goal));
    }
    if (!isfinite(extent)) return OVERFLOWED;
    int64_t iteration = 0;
    bool converged = false, has_moved = true;
    while (iteration < problem->max_iter && !converged && has_moved) {
        iteration++;
        TRY(find_step(s, fmax(problem->tol, ROUNDING) * s->point.value));
        double slope;
        TRY(inner_product(&s->goal, s->point.gradient, s->step, &slope));
        bool is_lost = fabs(slope) <= ROUNDING * s->point.value;
        has_moved = false;
        if (!is_lost) TRY(take_step(s, -slope, &has_moved));
        bool is_slight = is_lost || fabs(slope) <= problem->tol * s->point.value;
        converged = (is_slight && is_level(s)) || s->point.value <= negligible;
        if (is_slight && !has_moved && !converged) {
            TRY(cross_plateau(s, &has_moved));
            converged = !has_moved;
        }
        if (is_lost && !has_moved)
            TRY(add_multiple(&s->goal, s->point.model, 1, s->step, s->point.model));
        double share = (double)iteration / (double)problem->max_iter;
        report_progress(root, ((double)machine + share) / (double)problem->n_machines);
    }
    problem->n_iter[machine] = iteration;
    problem->converged[machine] = converged;
    return OK;
}

static status allocate_point(arena *memory, const objective *goal, newton_point *point) {
    ALLOCATE(memory, point->model, goal->size);
    ALLOCATE(memory, point->gradient, goal->size);
    ALLOCATE(memory, point->diagonal, goal->size);
    if (goal->problem->n_outputs == 1) ALLOCATE(memory, point->margins, goal->problem->X.n_rows);
    return OK;
}

typedef struct {
    context *ctx;
    const newton_problem *problem;
} newton_job;

static status solve_machine(void *argument, int64_t machine, int worker) {
    (void)worker;
    const newton_job *job = argument;
    const newton_problem *problem = job->problem;
    int64_t n = problem->X.n_rows, size = problem->n_outputs * (problem->X.n_cols + 1);
    context serial = serial_context(job->ctx);
    SCOPED_ARENA(memory);
    solver s = {.goal = {.ctx = problem->side_by_side ? &serial : job->ctx,
                         .problem = problem,
                         .costs = problem->costs + (problem->costs_differ ? machine * n : 0),
                         .positive_class = (int32_t)(problem->first_class + machine),
                         .size = size},
                .helper = {.memory = &memory}};
    ALLOCATE(&memory, s.goal.table, n * problem->n_outputs);
    if (problem->n_outputs > 1)
        TRY(touch_pages(s.goal.ctx, s.goal.table, 8 * n * problem->n_outputs));
    TRY(allocate_point(&memory, &s.goal, &s.point));
    TRY(allocate_point(&memory, &s.goal, &s.trial));
    ALLOCATE(&memory, s.step, size);
    ALLOCATE(&memory, s.residual, size);
    ALLOCATE(&memory, s.direction, size);
    ALLOCATE(&memory, s.product, size);
    double *model = problem->model + machine * size;
    TRY(scale_vector(&s.goal, 1, model, s.point.model));
    TRY(problem->lasso ? descend_with_lasso(job->ctx, &s.goal, &s.point, &s.trial, machine)
                       : descend(job->ctx, &s, machine));
    return scale_vector(&s.goal, 1, s.point.model, model);
}

status newton_descent(context *ctx, const newton_problem *given) {
    SCOPED_ARENA(memory);
    newton_problem problem = *given;
    if (given->origin) { // A `frame` reads the origin in whole vectors, so pad it.
        double *origin;
        ALLOCATE_ZEROS(&memory, origin, given->X.n_cols);
        problem.origin = memcpy(origin, given->origin, given->X.n_cols * sizeof *origin);
    }
    context serial = serial_context(ctx);
    return parallel_for(problem.side_by_side ? ctx : &serial, problem.n_machines, solve_machine,
                        &(newton_job){ctx, &problem});
}
