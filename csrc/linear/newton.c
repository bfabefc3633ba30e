// Truncated Newton: minimise the sum of ridge * model^2 / 2 and of each row's cost times its loss.
// Steps come from preconditioned conjugate gradients, and every product with X is one pass.
#include "linear/newton.h"

#include "linear/products.h"

// A step's residual, as a share of the gradient. Small problems can afford exact steps, or only
// the last if the outputs multiply their values past this count.
#define ROUGH_STEP 0.1
#define EXACT_STEP 1e-6
#define SMALL_PROBLEM 50000
#define MOST_PRODUCTS 1000
// Exact factors give lengths of 1. One below this shows that their sample missed a steep direction.
#define SHORT_LENGTH 0.25
// A step within this share of its best length is not worth another pass.
#define NEAR_BEST 0.1
#define SUFFICIENT_DECREASE 1e-4
#define ROUNDING 1e-14

typedef struct {
    objective goal;
    newton_point point, trial;
    preconditioner helper;
    double *step, *residual, *direction, *product; // `product` holds the solved residual too.
} solver;

// sums += ridge * x. An intercept that is not fitted gets 0, and so never moves.
static void add_ridge(const newton_problem *problem, const double *x, double *sums) {
    int64_t d = problem->X.n_cols;
    for (int64_t c = 0; c < problem->n_outputs; c++, x += d + 1, sums += d + 1) {
        for (int64_t j = 0; j <= d; j++) sums[j] += problem->ridge[j] * x[j];
        if (!problem->fit_intercept) sums[d] = 0;
    }
}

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

static status evaluate(const objective *goal, newton_point *at) {
    const newton_problem *problem = goal->problem;
    linear_pass pass = pass_of(goal, problem->loss, at->model, at->gradient);
    pass.diagonal = at->diagonal, pass.margins = at->margins;
    TRY(run_linear_pass(goal->ctx, &pass));
    add_ridge(problem, at->model, at->gradient);
    double penalty = 0;
    for (int64_t first = 0, width = problem->X.n_cols + 1; first < goal->size; first += width)
        for (int64_t j = 0; j < width; j++)
            penalty += problem->ridge[j] * at->model[first + j] * at->model[first + j];
    at->value = pass.loss + penalty / 2, at->n_curved = pass.n_curved;
    return OK;
}

static status multiply_by_hessian(const objective *goal, const double *x, double *product) {
    linear_pass pass = pass_of(goal, PASS_CURVATURE, x, product);
    TRY(run_linear_pass(goal->ctx, &pass));
    add_ridge(goal->problem, x, product);
    return OK;
}

// What solving on could still take off the objective, since the ridge bounds the curvature.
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

// A step that promises only `little` ends the fit, so it must not have overlooked more. Gives up,
// with `is_done` false, once fresh factors would have been much the cheaper.
static status conjugate_gradients(solver *s, double little, bool *is_done) {
    const objective *goal = &s->goal;
    int64_t size = goal->size;
    double *step = s->step, *residual = s->residual, *direction = s->direction;
    double *product = s->product;
    for (int64_t j = 0; j < size; j++) step[j] = 0, residual[j] = -s->point.gradient[j];
    precondition(goal, &s->point, &s->helper, residual, direction);
    double first_error = dot(residual, direction, size), error = first_error;
    int64_t n_values = n_stored(&goal->problem->X);
    bool is_trusted = s->helper.is_fresh, doubted = false;
    *is_done = true;
    for (int n_products = 0; n_products < MOST_PRODUCTS; n_products++) {
        if (++s->helper.spent > 2 * s->helper.price && !s->helper.is_fresh)
            return *is_done = false, OK;
        TRY(multiply_by_hessian(goal, direction, product));
        double curvature = dot(direction, product, size), length = error / curvature;
        if (!(curvature > 0)) {
            if (n_products == 0) memcpy(step, direction, size * sizeof *step);
            break;
        }
        for (int64_t j = 0; j < size; j++) {
            step[j] += length * direction[j];
            residual[j] -= length * product[j];
        }
        precondition(goal, &s->point, &s->helper, residual, product);
        double earlier = error, promised = -dot(s->point.gradient, step, size);
        error = dot(residual, product, size);
        is_trusted &= length > SHORT_LENGTH;
        bool is_last = promised <= little;
        bool is_small = n_values * (is_last ? 1 : goal->problem->n_outputs) <= SMALL_PROBLEM;
        if (!(error > first_error * EXACT_STEP * EXACT_STEP)) break;
        if (!is_small && error <= first_error * ROUGH_STEP * ROUGH_STEP) {
            // Under any other than good, fresh factors, one steep direction of correlated or
            // uncentred features fills the residual, and hides all the others.
            doubted |= is_last && !is_trusted;
            if (!doubted || most_left(s, residual) <= fmax(little, promised)) break;
        }
        for (int64_t j = 0; j < size; j++)
            direction[j] = product[j] + error / earlier * direction[j];
    }
    return OK;
}

static status find_step(solver *s, double little) {
    for (bool is_done = false; !is_done;) {
        TRY(update_preconditioner(&s->goal, &s->point, &s->helper));
        TRY(conjugate_gradients(s, little, &is_done));
    }
    return OK;
}

static status try_length(solver *s, double length) {
    for (int64_t j = 0; j < s->goal.size; j++)
        s->trial.model[j] = s->point.model[j] + length * s->step[j];
    return evaluate(&s->goal, &s->trial);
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
    newton_point left = s->point;
    s->point = s->trial, s->trial = left;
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

// A small promise is not enough. One far row can hold nearly all the curvature, and until it has
// left the margin every step is tiny, however much lies beyond.
static bool is_level(const solver *s) {
    const newton_problem *problem = s->goal.problem;
    double steepest = 0, total_cost = 0;
    for (int64_t j = 0; j < s->goal.size; j++)
        steepest = fmax(steepest, fabs(s->point.gradient[j]));
    for (int64_t row = 0; row < problem->X.n_rows; row++) total_cost += s->goal.costs[row];
    return steepest <= problem->tol * total_cost ||
           most_left(s, s->point.gradient) <= problem->tol * s->point.value;
}

static status descend(context *root, solver *s, int64_t machine) {
    const newton_problem *problem = s->goal.problem;
    TRY(evaluate(&s->goal, &s->point));
    double extent = s->point.value, negligible = negligible_value(&s->goal);
    for (int64_t j = 0; j < s->goal.size; j++)
        extent += s->point.diagonal[j] + problem->ridge[j % (problem->X.n_cols + 1)];
    if (!isfinite(extent)) return OVERFLOWED;
    int64_t iteration = 0;
    bool converged = false, has_moved = true;
    while (iteration < problem->max_iter && !converged && has_moved) {
        iteration++;
        TRY(find_step(s, fmax(problem->tol, ROUNDING) * s->point.value));
        double promised = -dot(s->point.gradient, s->step, s->goal.size);
        if (fabs(promised) <= ROUNDING * s->point.value) {
            for (int64_t j = 0; j < s->goal.size; j++) s->point.model[j] += s->step[j];
            converged = true;
            break;
        }
        TRY(take_step(s, promised, &has_moved));
        bool is_slight = fabs(promised) <= problem->tol * s->point.value;
        converged = (is_slight && (!has_moved || is_level(s))) || s->point.value <= negligible;
        double share = (double)iteration / (double)problem->max_iter;
        report_progress(root, ((double)machine + share) / (double)problem->n_machines);
    }
    problem->n_iter[machine] = iteration, problem->converged[machine] = converged;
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
    memcpy(s.point.model, problem->model + machine * size, size * sizeof(double));
    TRY(descend(job->ctx, &s, machine));
    memcpy(problem->model + machine * size, s.point.model, size * sizeof(double));
    return OK;
}

status newton_descent(context *ctx, const newton_problem *given) {
    SCOPED_ARENA(memory);
    newton_problem problem = *given;
    if (given->origin) { // A `frame` needs it padded.
        double *origin;
        ALLOCATE_ZEROS(&memory, origin, given->X.n_cols);
        problem.origin = memcpy(origin, given->origin, given->X.n_cols * sizeof *origin);
    }
    context serial = serial_context(ctx);
    return parallel_for(problem.side_by_side ? ctx : &serial, problem.n_machines, solve_machine,
                        &(newton_job){ctx, &problem});
}
