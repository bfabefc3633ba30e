// Proximal Newton (Yuan, Ho and Lin 2012): each step minimizes a quadratic model of the loss, plus
// the lasso, over the nonzero coefficients and the zero ones that would gain most by moving. A
// column is copied when a step first needs it.
#include "linear/lasso.h"

#include "containers/sort.h"
#include "linear/row.h"

// Each step lets this many zero coefficients move, or this multiple of the number of nonzero ones.
#define FEWEST_ADMITTED 1024
#define ADMITTED_PER_NONZERO 1
// Sweeps stop once their gain falls to a fraction of the first sweep's. That is ROUGH_SWEEP in an
// ordinary step and LAST_SWEEP in the last. A small problem uses CLOSE_SWEEP and EXACT_SWEEP.
#define ROUGH_SWEEP 0.1
#define LAST_SWEEP 0.03
#define CLOSE_SWEEP 1e-6
#define EXACT_SWEEP 1e-12
// Keeps a step finite where no row has any curvature.
#define LEAST_CURVATURE 1e-100
// One coefficient's step may change a typical score by at most this. If its rows are classified
// with near certainty, the curvature alone would allow any step.
#define LONGEST_MOVE 2
// After this many steps the full Hessian is used, in case the entries that lasso_thin.c drops are
// slowing the fit.
#define MOST_THINNED_STEPS 20
#define SAMPLED_VALUES 15
#define ROWS_PER_TASK 256

typedef struct {
    const objective *goal;
    arena *memory;
    feature_column *columns; // For each feature and the intercept. Values are NULL until copied.
    int32_t *fresh;          // The features that are being copied.
    int64_t n_fresh;
    int64_t *n_filled; // The entries so far of each sparse column being copied, or else -1.
    double *urges;
} lasso_solver;

static status copy_dense_rows(void *argument, int64_t task, __attribute__((unused)) int worker) {
    const lasso_solver *s = argument;
    const newton_problem *problem = s->goal->problem;
    selection rows = block_of(problem->X.n_rows, ROWS_PER_TASK, task);
    for (const int32_t *j = s->fresh; j < s->fresh + s->n_fresh; j++) {
        double origin = problem->origin ? problem->origin[*j] : 0, *values = s->columns[*j].values;
        for (int64_t row = rows.first; row < rows.first + rows.count; row++)
            values[row] = stored_value(&problem->X, row * problem->X.n_cols + *j) - origin;
    }
    return OK;
}

static status copy_sparse_rows(const lasso_solver *s) {
    const matrix *X = &s->goal->problem->X;
    for (int64_t i = 0; i < s->n_fresh; i++) s->n_filled[s->fresh[i]] = 0;
    for (int64_t row = 0, unchecked = 0; row < X->n_rows; row++) {
        for (int64_t at = X->starts[row]; at < X->starts[row + 1]; at++) {
            int32_t j = X->columns[at];
            if (s->n_filled[j] < 0) continue;
            s->columns[j].rows[s->n_filled[j]] = (int32_t)row;
            s->columns[j].values[s->n_filled[j]++] = stored_value(X, at);
        }
        TRY(check_after(s->goal->ctx, X->starts[row + 1] - X->starts[row], &unchecked));
    }
    for (int64_t i = 0; i < s->n_fresh; i++) s->n_filled[s->fresh[i]] = -1;
    return OK;
}

// Sets `usual_size` to the median of a few values, so that one outlier does not affect it.
static void measure_column(feature_column *column) {
    double sizes[SAMPLED_VALUES];
    int64_t count = 0;
    for (int64_t i = 0; i < column->count && count < SAMPLED_VALUES; i++)
        if (column->values[i]) sizes[count++] = fabs(column->values[i]);
    column->usual_size = count ? select_rank(sizes, count, (count - 1) / 2) : 0;
}

static void damp_steps(const quadratic *model) {
    for (coordinate *x = model->coordinates; x < model->coordinates + model->count; x++) {
        double slope = x->value ? fabs(x->gradient + copysign(x->lasso, x->value))
                                : fabs(x->gradient) - x->lasso;
        double damping = fmax(0, slope * x->column->usual_size / LONGEST_MOVE - x->curvature);
        x->ridge += damping;
        x->curvature += damping;
    }
}

static void ask_for_column(lasso_solver *s, int64_t j, int64_t *n_values) {
    if (s->columns[j].values || s->n_filled[j] == 0) return;
    s->n_filled[j] = 0;
    s->fresh[s->n_fresh++] = (int32_t)j;
    *n_values += s->columns[j].count;
}

static status copy_new_columns(lasso_solver *s, const quadratic *model) {
    const matrix *X = &s->goal->problem->X;
    int64_t n_values = 0;
    s->n_fresh = 0;
    for (int64_t i = 0; i < model->count; i++)
        ask_for_column(s, model->coordinates[i].column - s->columns, &n_values);
    if (s->n_fresh == 0) return OK;
    // Each copy reads all the sparse rows, so if most values are needed, the rest are copied too.
    if (is_sparse(X) && 2 * n_values > n_stored(X))
        for (int64_t j = 0; j < X->n_cols; j++) ask_for_column(s, j, &n_values);
    double *values;
    int32_t *rows = NULL;
    ALLOCATE(s->memory, values, n_values);
    if (is_sparse(X)) ALLOCATE(s->memory, rows, n_values);
    for (int64_t i = 0, at = 0; i < s->n_fresh; i++) {
        feature_column *column = &s->columns[s->fresh[i]];
        column->values = values + at;
        column->rows = rows ? rows + at : NULL;
        at += column->count;
    }
    TRY(is_sparse(X)
            ? copy_sparse_rows(s)
            : parallel_for(s->goal->ctx, ceil_div(X->n_rows, ROWS_PER_TASK), copy_dense_rows, s));
    for (int64_t i = 0; i < s->n_fresh; i++) measure_column(&s->columns[s->fresh[i]]);
    return OK;
}

static status prepare(lasso_solver *s) {
    const matrix *X = &s->goal->problem->X;
    int64_t n = X->n_rows, d = X->n_cols;
    ALLOCATE_ZEROS(s->memory, s->columns, d + 1);
    ALLOCATE(s->memory, s->fresh, d);
    ALLOCATE(s->memory, s->n_filled, d);
    ALLOCATE(s->memory, s->urges, s->goal->size);
    ALLOCATE(s->memory, s->columns[d].values, n);
    for (int64_t j = 0; j < d; j++) s->n_filled[j] = -1;
    s->columns[d].usual_size = 1;
    for (int64_t row = 0; row < n; row++) s->columns[d].values[row] = 1;
    for (int64_t j = is_sparse(X) ? d : 0; j <= d; j++) s->columns[j].count = n;
    for (int64_t at = 0; is_sparse(X) && at < n_stored(X); at++) s->columns[X->columns[at]].count++;
    return OK;
}

// Estimates what a zero coefficient would gain by moving. Returns 0 if it should stay at zero.
INLINE double urge_of(const newton_problem *problem, const newton_point *at, int64_t index,
                      int64_t j) {
    double excess = fabs(at->gradient[index]) - problem->lasso[j];
    if (!(excess > 0)) return 0;
    return excess * excess / (at->diagonal[index] + problem->ridge[j] + LEAST_CURVATURE);
}

// Chooses the coefficients that this step may move. `is_whole` is set if none that would gain by
// moving was left out.
static status choose_coordinates(lasso_solver *s, const newton_point *at, arena *memory,
                                 quadratic *model, bool *is_whole) {
    const newton_problem *problem = s->goal->problem;
    int64_t width = problem->X.n_cols + 1, n_nonzero = 0, n_urged = 0;
    for (int64_t c = 0, index = 0; c < problem->n_outputs; c++) {
        for (int64_t j = 0; j < width; j++, index++) {
            n_nonzero += at->model[index] != 0;
            s->urges[n_urged] = at->model[index] ? 0 : urge_of(problem, at, index, j);
            n_urged += s->urges[n_urged] > 0;
        }
        TRY(check_between_outputs(s->goal));
    }
    int64_t most = max_int(FEWEST_ADMITTED, ADMITTED_PER_NONZERO * n_nonzero);
    *is_whole = n_urged <= most;
    double least = *is_whole ? DBL_TRUE_MIN : select_rank(s->urges, n_urged, n_urged - most);
    ALLOCATE(memory, model->coordinates, n_nonzero + n_urged + problem->n_outputs);
    for (int64_t c = 0, index = 0; c < problem->n_outputs; c++)
        for (int64_t j = 0; j < width; j++, index++) {
            bool is_free = j == width - 1 && problem->fit_intercept;
            double value = at->model[index], ridge = problem->ridge[j];
            if (!is_free && value == 0 && !(urge_of(problem, at, index, j) >= least)) continue;
            model->coordinates[model->count++] =
                (coordinate){&s->columns[j],
                             index,
                             c,
                             value,
                             value,
                             at->gradient[index],
                             at->diagonal[index] + ridge + LEAST_CURVATURE,
                             ridge,
                             problem->lasso[j]};
        }
    TRY(copy_new_columns(s, model));
    damp_steps(model);
    return OK;
}

// Halves the step until the objective falls enough. `length` becomes 0 if it never does.
static status take_step(const quadratic *model, double promised, newton_point *point,
                        newton_point *trial, double *length) {
    const objective *goal = model->goal;
    double slack = ROUNDING * point->value;
    memcpy(trial->model, point->model, goal->size * sizeof *trial->model);
    for (*length = 1; *length == 1 || *length * promised > slack; *length /= 2) {
        for (const coordinate *x = model->coordinates; x < model->coordinates + model->count; x++)
            trial->model[x->index] = x->start + *length * (x->value - x->start);
        TRY(evaluate(goal, trial));
        if (trial->value <= point->value - SUFFICIENT_DECREASE * *length * promised + slack) {
            newton_point left = *point;
            *point = *trial;
            *trial = left;
            return OK;
        }
    }
    *length = 0;
    return OK;
}

status descend_with_lasso(context *root, const objective *goal, newton_point *point,
                          newton_point *trial, int64_t machine) {
    SCOPED_ARENA(memory);
    const newton_problem *problem = goal->problem;
    lasso_solver s = {goal, &memory};
    quadratic model = {goal};
    TRY(prepare(&s));
    ALLOCATE(&memory, model.changes, problem->X.n_rows * problem->n_outputs);
    if (problem->n_outputs > 1) ALLOCATE(&memory, model.means, problem->X.n_rows);
    TRY(evaluate(goal, point));
    if (!isfinite(point->value)) return OVERFLOWED;
    bool is_small = n_stored(&problem->X) <= SMALL_PROBLEM, converged = false;
    model.is_thinned = !is_small && is_sparse(&problem->X) && problem->n_outputs == 1;
    double last_share =
        is_small ? EXACT_SWEEP : fmax(EXACT_SWEEP, fmin(LAST_SWEEP, 300 * problem->tol));
    double earlier_promise = INFINITY;
    int64_t iteration = 0;
    while (iteration < problem->max_iter && !converged) {
        SCOPED_ARENA(passing);
        iteration++;
        bool is_whole;
        double little = fmax(problem->tol, ROUNDING) * point->value, length;
        model.count = 0;
        TRY(choose_coordinates(&s, point, &passing, &model, &is_whole));
        if (model.is_thinned) TRY(thin_columns(&model, &passing));
        TRY(solve_quadratic(&model, is_small ? CLOSE_SWEEP : ROUGH_SWEEP, little, last_share));
        double promised = promise_of(&model);
        if (!isfinite(promised)) return OVERFLOWED;
        TRY(take_step(&model, promised, point, trial, &length));
        // Only a full step leaves exact zeros. While an outlier dominates the curvature, predicted
        // decreases are small but shrink slowly, so the last must also be well below the one
        // before.
        bool is_settled = promised <= earlier_promise / 3 || promised <= ROUNDING * point->value;
        converged = length == 0 || (promised <= little && is_whole && length == 1 && is_settled);
        earlier_promise = promised;
        model.is_thinned &= iteration < MOST_THINNED_STEPS;
        double share = (double)iteration / (double)problem->max_iter;
        report_progress(root, ((double)machine + share) / (double)problem->n_machines);
    }
    problem->n_iter[machine] = iteration;
    problem->converged[machine] = converged;
    return OK;
}
